# Plans each pull request, posts the plan as a comment, and applies that same plan once the pull request is merged.
#
# Repository variables:
#   FITOUT_REPOSITORY, FITOUT_REVISION  fitout's git URL, and the commit that the hub was deployed from
#   FITOUT_PLAN_ROLE_ARN                has only the hub's PlanOnlyPolicyArn
#   FITOUT_ROLE_ARN                     may apply, and trusts GitHub's OIDC provider only for refs/heads/main
name: cluster
on:
  pull_request: {paths: [cluster.yaml]}
  push: {branches: [main], paths: [cluster.yaml]}
permissions: {}
defaults: {run: {shell: bash}}
env:
  GH_TOKEN: ${{ github.token }}
  GH_REPO: ${{ github.repository }}
  FITOUT_REPOSITORY: ${{ vars.FITOUT_REPOSITORY }}
  FITOUT_REVISION: ${{ vars.FITOUT_REVISION }}
jobs:
  plan:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-24.04
    permissions: {contents: read, id-token: write, pull-requests: write}
    concurrency: {group: "plan-${{ github.ref }}", cancel-in-progress: true}
    steps:
      - uses: actions/checkout@v4
      - id: cache
        uses: actions/cache@v4
        with: {path: ~/.cargo/bin/fitout, key: "fitout-${{ vars.FITOUT_REVISION }}"}
      - if: steps.cache.outputs.cache-hit != 'true'
        run: cargo install --locked --git "$FITOUT_REPOSITORY" --rev "$FITOUT_REVISION" fitout
      - uses: aws-actions/configure-aws-credentials@v4
        with: {role-to-assume: "${{ vars.FITOUT_PLAN_ROLE_ARN }}", aws-region: us-east-1}
      - name: Plan
        run: |
          fitout plan cluster.yaml --account 111122223333 --out plan.json --output markdown >plan.md
          jq --exit-status --raw-output .report.plan plan.json >plan-name
      # A refusal is posted too. A plan too long for a comment is in the job's summary.
      - name: Comment
        if: ${{ !cancelled() && hashFiles('plan.md') != '' }}
        env: {NUMBER: "${{ github.event.number }}"}
        run: |
          cat plan.md >>"$GITHUB_STEP_SUMMARY"
          if [ "$(wc -c <plan.md)" -gt 65000 ]; then
            echo "The plan is too long for a comment: $GITHUB_SERVER_URL/$GH_REPO/actions/runs/$GITHUB_RUN_ID" >plan.md
          fi
          gh pr comment "$NUMBER" --body-file plan.md
      # Only the name is kept, since plan.json may hold secrets.
      - uses: actions/upload-artifact@v4
        with: {name: plan-name, path: plan-name, overwrite: true}
  apply:
    if: github.event_name == 'push'
    runs-on: ubuntu-24.04
    permissions: {actions: read, contents: read, id-token: write, pull-requests: read}
    concurrency: {group: apply, cancel-in-progress: false}
    steps:
      - id: cache
        uses: actions/cache@v4
        with: {path: ~/.cargo/bin/fitout, key: "fitout-${{ vars.FITOUT_REVISION }}"}
      - if: steps.cache.outputs.cache-hit != 'true'
        run: cargo install --locked --git "$FITOUT_REPOSITORY" --rev "$FITOUT_REVISION" fitout
      - name: Find the plan that was approved
        run: |
          head="$(gh api "repos/$GH_REPO/commits/$GITHUB_SHA/pulls" --jq 'map(select(.merged_at))[0].head.sha // empty')"
          run="$(gh run list --workflow "$GITHUB_WORKFLOW" --event pull_request --status success \
            --commit "${head:?this commit is not from a pull request}" --json databaseId --jq '.[0].databaseId // empty')"
          gh run download "${run:?the pull request has no plan}" --name plan-name
      - uses: aws-actions/configure-aws-credentials@v4
        with: {role-to-assume: "${{ vars.FITOUT_ROLE_ARN }}", aws-region: us-east-1}
      - name: Apply
        run: fitout apply -- "$(cat plan-name)"
