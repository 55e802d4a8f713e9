name: Gate

on:
  pull_request:
    # `edited` picks up a new Perf-Accept line; `labeled` is how a maintainer approves a fork's code.
    types: [opened, synchronize, reopened, edited, labeled]

permissions: {}

concurrency:
  group: gate-${{ github.event.pull_request.number }}
  cancel-in-progress: true

jobs:
  approval:
    name: Approval to use the runners
    runs-on: ubuntu-24.04
    timeout-minutes: 5
    steps:
      # Only the labelling itself approves, so each later push needs it again. This fails instead of skipping,
      # because GitHub counts a skipped check as passed.
      - if: >-
          github.event.pull_request.head.repo.full_name != github.repository
          && !(github.event.action == 'labeled' && github.event.label.name == 'perf-approved')
        run: |
          echo "::error::Code from a fork needs a maintainer to read it and add the label perf-approved."
          exit 1

  gate:
    name: Gate on ${{ vars.PERF_GATE_DEVICE || 'a5' }}
    needs: approval
    runs-on: [self-hosted, "${{ vars.PERF_GATE_DEVICE || 'a5' }}"]
    timeout-minutes: 60
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          fetch-depth: 0
          persist-credentials: false
      - run: ci/gate.sh "origin/$GITHUB_BASE_REF"
        env:
          PULL_REQUEST_TEXT: ${{ github.event.pull_request.body }}
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@ea165f8d65b6e75b540449e92b4886f43607fa02 # v4.6.2
        with:
          name: gate-report
          path: .perf-history/gate
          include-hidden-files: true
          overwrite: true

  comment:
    name: Comment
    needs: gate
    # A fork's run has no write token. Its report is in the gate's job summary.
    if: >-
      !cancelled() && needs.gate.result != 'skipped'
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
      - uses: actions/download-artifact@d3f86a106a0bac45b974a628896c90dbdf5c8093 # v4.3.0
        with:
          name: gate-report
          path: .perf-history/gate
      - run: ci/comment.sh "$PULL_REQUEST" "$DEVICE" .perf-history/gate/report.md
        env:
          PULL_REQUEST: ${{ github.event.pull_request.number }}
          DEVICE: ${{ vars.PERF_GATE_DEVICE || 'a5' }}
          GH_TOKEN: ${{ github.token }}
