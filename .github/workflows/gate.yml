# Written by ci/workflows.py from perf_history/starter/files, as are the workflows that `init` gives other projects.
name: Gate
# The job `approval` reads these names. A new title or an unrelated label leaves a pull request `unchanged`.
run-name: >-
  Gate of ${{ github.event.pull_request.number || 'the merge queue' }}:
  ${{ github.event.label.name == 'perf-approved' && 'approved'
  || (!contains(fromJSON('["edited", "labeled"]'), github.event.action) || github.event.changes.base
  || github.event.changes.body
  && (contains(github.event.changes.body.from, 'Perf-Accept') || contains(github.event.pull_request.body, 'Perf-Accept')))
  && 'changed' || 'unchanged' }}

on:
  pull_request:
    # `edited` picks up a new Perf-Accept line; `labeled` is how a maintainer approves a fork's code.
    types: [opened, synchronize, reopened, edited, labeled]
  merge_group:

permissions: {}

# An `unchanged` run waits for the one before it.
concurrency:
  group: gate-${{ github.event.pull_request.number || github.ref }}
  cancel-in-progress: >-
    ${{ !!(github.event.label.name == 'perf-approved'
    || !contains(fromJSON('["edited", "labeled"]'), github.event.action) || github.event.changes.base
    || github.event.changes.body
    && (contains(github.event.changes.body.from, 'Perf-Accept') || contains(github.event.pull_request.body, 'Perf-Accept'))) }}

jobs:
  # A fork can edit this file in its own pull request. So also require approval for all external contributors,
  # under the repository's Actions settings.
  approval:
    name: Approval to use the runners
    runs-on: ubuntu-24.04
    timeout-minutes: 5
    permissions:
      actions: read # to see this commit's earlier runs
      pull-requests: read # a merge queue's event lacks the pull request's text
    outputs:
      has_passed: ${{ steps.runs.outputs.has_passed }}
      text: ${{ steps.queue.outputs.text }}
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      # Only the labelling itself approves, so each later push needs it again. This fails instead of skipping,
      # because GitHub counts a skipped check as passed.
      - id: runs
        if: github.event_name == 'pull_request'
        run: |
          # This run and this commit's earlier ones, newest first, as in "changed success".
          runs=$(gh api --paginate "repos/$GITHUB_REPOSITORY/actions/workflows/gate.yml/runs?head_sha=$COMMIT" --jq '
            .workflow_runs[] | select(.id < (env.GITHUB_RUN_ID | tonumber) and (.display_title | startswith(env.PREFIX)))
            | "\(.display_title | ltrimstr(env.PREFIX)) \(.conclusion)"')
          runs="$STATE running"$'\n'$runs
          if [[ $IS_FORK == true && ($HAS_LABEL != true || $(grep -v -m 1 ^unchanged <<<"$runs") != approved*) ]]; then
            echo "::error::Code from a fork needs a maintainer to read it and add the label perf-approved."
            exit 1
          fi
          # GitHub lets only one run wait, and cancels the one that waited before it.
          if [[ $STATE == unchanged && $(grep -vx 'unchanged cancelled' <<<"$runs" | sed -n 2p) == *\ success ]]; then
            echo "has_passed=true" >>"$GITHUB_OUTPUT"
          fi
        env:
          COMMIT: ${{ github.event.pull_request.head.sha }}
          PREFIX: "Gate of ${{ github.event.pull_request.number }}: "
          IS_FORK: ${{ github.event.pull_request.head.repo.full_name != github.repository }}
          HAS_LABEL: ${{ contains(github.event.pull_request.labels.*.name, 'perf-approved') }}
          STATE: >-
            ${{ github.event.label.name == 'perf-approved' && 'approved'
            || (!contains(fromJSON('["edited", "labeled"]'), github.event.action) || github.event.changes.base
            || github.event.changes.body
            && (contains(github.event.changes.body.from, 'Perf-Accept') || contains(github.event.pull_request.body, 'Perf-Accept')))
            && 'changed' || 'unchanged' }}
      # Only a maintainer can add to the queue. Its branch is named as in gh-readonly-queue/main/pr-12-COMMIT.
      - id: queue
        if: github.event_name == 'merge_group'
        run: |
          number=${GITHUB_REF##*/pr-}
          text=$(gh api "repos/$GITHUB_REPOSITORY/pulls/${number%%-*}" --jq '.body // ""')
          end=$(openssl rand -hex 16)
          printf '%s\n' "text<<$end" "$text" "$end" >>"$GITHUB_OUTPUT"

  # Never skipped: GitHub would not fill in its name, and the required check would be missing.
  gate:
    name: Gate on ${{ vars.PERF_GATE_DEVICE || 'a5' }}
    needs: approval
    runs-on: >-
      ${{ needs.approval.outputs.has_passed != 'true'
      && fromJSON(format('["self-hosted", "{0}"]', vars.PERF_GATE_DEVICE || 'a5')) || 'ubuntu-24.04' }}
    timeout-minutes: 60
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        if: needs.approval.outputs.has_passed != 'true'
        with:
          fetch-depth: 0
          persist-credentials: false
      # A runner that has a lasting store goes on with it.
      - id: store
        run: |
          store=${PERF_STORE:-${PERF_HISTORY_STORE:-}}
          [[ -n $store || ! -d /var/lib/perf-history/store ]] || store=/var/lib/perf-history/store
          echo "path=${store:-$RUNNER_TEMP/store}" >>"$GITHUB_OUTPUT"
        env:
          PERF_STORE: ${{ vars.PERF_STORE }}
      # The gate's own limit leaves it time to report, and the step's leaves time to hand the report over.
      - id: gate
        if: needs.approval.outputs.has_passed != 'true'
        run: bash ci/gate.sh "${QUEUE_BASE:-origin/$GITHUB_BASE_REF}" --time-limit 2700
        timeout-minutes: 55
        env:
          QUEUE_BASE: ${{ github.event.merge_group.base_sha }}
          PULL_REQUEST_TEXT: ${{ github.event.pull_request.body || needs.approval.outputs.text }}
          PERF_PYTHON: ${{ vars.PERF_PYTHON }}
          PERF_HISTORY_STORE: ${{ steps.store.outputs.path }}
      - if: always() && steps.gate.outcome != 'skipped'
        uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: gate-report
          path: .perf-history/gate
          include-hidden-files: true
          overwrite: true
      - if: steps.gate.outcome == 'success' && contains(github.event.pull_request.body || needs.approval.outputs.text, 'Perf-Accept')
        uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: store-gate
          path: ${{ steps.store.outputs.path }}
          retention-days: 7
          overwrite: true

  # Also after a gate that was cancelled or lost, or an earlier push's verdict would stay up.
  comment:
    name: Comment
    needs: [approval, gate]
    # A fork's run has no write token. Its report is in the gate's job summary.
    if: >-
      always() && needs.approval.outputs.has_passed != 'true'
      && github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-24.04
    timeout-minutes: 5
    permissions:
      contents: read
      pull-requests: write # to comment
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        continue-on-error: true
        with:
          name: gate-report
          path: .perf-history/gate
      - run: |
          report=.perf-history/gate/report.md
          mkdir -p "${report%/*}"
          [[ -f $report ]] || echo "## Performance: the gate left no report; see its log" >"$report"
          bash ci/comment.sh "$PULL_REQUEST" "$DEVICE" "$report"
        env:
          PULL_REQUEST: ${{ github.event.pull_request.number }}
          DEVICE: ${{ vars.PERF_GATE_DEVICE || 'a5' }}
          GH_TOKEN: ${{ github.token }}

  # git does not keep a pull request's text, so the history learns of its Perf-Accept lines from the gate's store.
  keep:
    name: Keep the acceptances
    needs: [approval, gate]
    if: >-
      needs.approval.outputs.has_passed != 'true'
      && contains(github.event.pull_request.body || needs.approval.outputs.text, 'Perf-Accept')
      && (github.event_name == 'merge_group' || github.event.pull_request.head.repo.full_name == github.repository)
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: write # to push the branch perf-history-data
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: true # for sync
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: store-*
          path: .perf-history/store
          merge-multiple: true
      - run: bash ci/sync.sh origin
        env:
          PERF_HISTORY_STORE: .perf-history/store

  # After the gate, which they would disturb.
  operators:
    name: Operator tests on the card
    needs: [approval, gate]
    if: ${{ !cancelled() && needs.approval.result == 'success' && needs.approval.outputs.has_passed != 'true' }}
    runs-on: [self-hosted, "${{ vars.PERF_GATE_DEVICE || 'a5' }}"]
    timeout-minutes: 60
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - run: bash ci/operators.sh
        env:
          PERF_PYTHON: ${{ vars.PERF_PYTHON }}
