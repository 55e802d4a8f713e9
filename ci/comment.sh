#!/usr/bin/env bash
# comment.sh PULL_REQUEST DEVICE REPORT: posts the gate's report, or updates the comment that it posted before.
# Needs gh, with GH_TOKEN and GITHUB_REPOSITORY set as in GitHub Actions.
set -euo pipefail

fail() {
  echo "error: $*" >&2
  exit 2
}

command -v gh >/dev/null || fail "gh is not installed. Install it (Debian, Ubuntu: apt-get install gh)."
(($# == 3)) || fail "usage: $0 PULL_REQUEST DEVICE REPORT"
[[ -f $3 ]] || fail "$3: no such file."

export MARKER="<!-- perf-history gate: $2 -->"
issues=repos/$GITHUB_REPOSITORY/issues
# By author too: a person who quotes the report also copies its marker.
ours='.[] | select(.user.login == "github-actions[bot]" and (.body | startswith(env.MARKER))) | .id'
earlier=$(gh api --paginate "$issues/$1/comments" --jq "$ours")
if [[ -n $earlier ]]; then
  request=(--method PATCH "$issues/comments/${earlier%%$'\n'*}")
else
  request=(--method POST "$issues/$1/comments")
fi
{
  echo "$MARKER"
  cat "$3"
} | gh api "${request[@]}" --field body=@- --silent
