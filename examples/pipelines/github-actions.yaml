# Plans each pull request, and applies on main. The role trusts GitHub's OIDC provider for this repository.
name: cluster
on:
  pull_request:
  push: {branches: [main]}
permissions: {contents: read, id-token: write}
concurrency: cluster
jobs:
  fitout:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: aws-actions/configure-aws-credentials@v4
        with: {role-to-assume: "${{ vars.FITOUT_ROLE_ARN }}", aws-region: us-east-1}
      - run: cargo install --locked --git "$REPOSITORY" fitout
        env: {REPOSITORY: "${{ vars.FITOUT_REPOSITORY }}"}
      - if: github.event_name == 'pull_request'
        run: fitout plan cluster.yaml --account 111122223333
      - if: github.event_name == 'push'
        run: fitout apply cluster.yaml --account 111122223333 --yes
