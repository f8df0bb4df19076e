#!/usr/bin/env bash
# Runs cuqa on the Cloud TPU named by TPU_NAME, ZONE and (optionally) PROJECT.
#
# Usage: tpu.sh [--dry_run] ACTION
#   install                 Install this checkout on every worker, with its own Python.
#   copy PATH...            Copy files or folders into ~/cuqa, where runs start, on every worker.
#   run COMMAND [FLAG...]   Run `cuqa COMMAND FLAG...`, show its output and exit with its status.
#   logs                    Show the latest run until it ends, and exit with its status.
#   stop                    Send the run SIGTERM. An update saves, and the same command resumes it.
#
# A run goes on when the connection drops or this script is interrupted.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/common.sh"

checkout=$(dirname "$0")/..

on_workers() {
  gcloud_tpus tpu-vm ssh "$TPU_NAME" --worker="$1" --command="$(quote bash tpu_worker.sh "${@:2}")"
}

install() {
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  # Only what the package needs, so that stores and keys in the checkout stay here.
  # COPYFILE_DISABLE keeps macOS from adding its ._ files.
  perform env COPYFILE_DISABLE=1 tar -czf "$scratch/cuqa.tar.gz" --exclude=__pycache__ -C "$checkout" \
    setup.py pyproject.toml README.md LICENSE cuqa_jax configs
  gcloud_tpus tpu-vm scp "$scratch/cuqa.tar.gz" "$checkout/launch/tpu_worker.sh" "$TPU_NAME:" --worker=all
  on_workers all install
}

run() {
  # gcloud repeats a command whose connection drops. Workers start each id only once.
  local id
  id=$(date -u +%Y%m%d-%H%M%S)-$$
  case $1:${2:-} in
    posttrain:compare) on_workers all run "$id" "$@" ;;
    classify:?*) on_workers all run "$id" "$1" "$2" --distributed "${@:3}" ;;
    update:* | ask:* | eval:* | compact:* | verify:* | rebase:* | finetune:* | posttrain:*)
      on_workers all run "$id" "$1" --distributed "${@:2}"
      ;;
    # The workers share one store: four of them would undo four operations.
    log:* | rollback:* | drop:* | restore:* | undo:* | retract:* | feedback:*)
      on_workers 0 run_on_cpu "$id" "$@"
      ;;
    *) on_workers all run "$id" "$@" ;;
  esac
}

case ${1:-}:$# in
  copy:1 | run:1) usage ;;
  install:1 | copy:* | run:* | logs:1 | stop:1) require_tpu ;;
  *) usage ;;
esac

case $1 in
  install) install ;;
  copy) gcloud_tpus tpu-vm scp "${@:2}" "$TPU_NAME:cuqa/" --recurse --worker=all ;;
  run) run "${@:2}" ;;
  logs | stop) on_workers all "$1" ;;
esac
