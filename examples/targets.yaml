targets:
  - {name: canary, account: "111122223333", region: us-east-1, wave: 1}
  - {name: shop, account: "111122223333", region: eu-west-1, wave: 2}
  - {name: search, account: "444455556666", region: eu-west-1, wave: 2}
