name: github
hosts: [api.github.com, uploads.github.com]
sources:
  - https://github.com/github/rest-api-description
# GitHub takes no idempotency key. A path may follow /api/v3, as it does on
# GitHub Enterprise Server. GraphQL is left to the built-in rules.
routes:
  - name: read
    match:
      method: POST
      path:
        - "**/markdown"
        - "**/markdown/raw"
        - "**/repos/*/*/releases/generate-notes"
        - "**/app/installations/*/access_tokens"
        - "**/actions/runners/*-token"
        - "**/codespaces"
    effect: none
  # These set a state, ask for a run, or make an object that is named by its content.
  - name: change
    match:
      method: POST
      path:
        - "**/repos/*/*/issues/*/labels"
        - "**/repos/*/*/issues/*/assignees"
        - "**/repos/*/*/pulls/*/requested_reviewers"
        - "**/repos/*/*/statuses/**"
        - "**/repos/*/*/deployments/*/statuses"
        - "**/repos/*/*/git/**"
        - "**/repos/*/*/merges"
        - "**/repos/*/*/merge-upstream"
        - "**/repos/*/*/actions/*/*/rerun"
        - "**/repos/*/*/actions/*/*/rerun-failed-jobs"
        - "**/repos/*/*/actions/runs/*/cancel"
        - "**/repos/*/*/actions/runners/*/labels"
        - "**/repos/*/*/branches/**"
        - "**/repos/*/*/check-*/*/rerequest"
        - "**/repos/*/*/hooks/*/pings"
        - "**/repos/*/*/hooks/*/tests"
        - "**/repos/*/*/pages"
        - "**/repos/*/*/pages/builds"
        - "**/reactions"
    effect: inflight
  - name: write
    match:
      method: POST
      path: ["**/repos/*/*/**", "**/user/repos", "**/orgs/*/repos", "**/gists", "**/gists/*/comments"]
