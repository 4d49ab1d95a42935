# Plans each pull request, and applies on main. Both roles trust GitHub's OIDC provider for this repository: the plan's
# has only the hub's PlanOnlyPolicyArn, and the apply's trusts only refs/heads/main.
name: cluster
on:
  pull_request:
  push: {branches: [main]}
permissions: {contents: read, id-token: write}
env: {REPOSITORY: "${{ vars.FITOUT_REPOSITORY }}"}
jobs:
  plan:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    # A group of its own: in a shared one, a plan would cancel an apply that is waiting its turn.
    concurrency: {group: "plan-${{ github.ref }}", cancel-in-progress: true}
    steps:
      - uses: actions/checkout@v4
      - run: cargo install --locked --git "$REPOSITORY" fitout
      - uses: aws-actions/configure-aws-credentials@v4
        with: {role-to-assume: "${{ vars.FITOUT_PLAN_ROLE_ARN }}", aws-region: us-east-1}
      - run: fitout plan cluster.yaml --account 111122223333
  apply:
    if: github.event_name == 'push'
    runs-on: ubuntu-latest
    concurrency: {group: apply, cancel-in-progress: false}
    steps:
      - uses: actions/checkout@v4
      - run: cargo install --locked --git "$REPOSITORY" fitout
      - uses: aws-actions/configure-aws-credentials@v4
        with: {role-to-assume: "${{ vars.FITOUT_ROLE_ARN }}", aws-region: us-east-1}
      - run: fitout apply cluster.yaml --account 111122223333 --yes
