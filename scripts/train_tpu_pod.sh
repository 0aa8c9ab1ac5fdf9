#!/usr/bin/env bash
# Train on every host of a TPU pod. Each needs `mutjax[tpu]`, and the output on a disk that all of them mount.
#   scripts/train_tpu_pod.sh POD ZONE paper_tpu_pod output=/mnt/shared/runs/paper
set -euo pipefail

if (($# < 3)); then
    echo "usage: $0 POD ZONE [CONFIG] KEY=VALUE..." >&2
    exit 2
fi
pod=$1 zone=$2
shift 2

# A login shell, so that the remote PATH has mutjax.
train=$(printf '%q ' mutjax train "$@" cluster.detect=true)
exec gcloud compute tpus tpu-vm ssh "$pod" --zone="$zone" --worker=all --command="bash -lc $(printf %q "$train")"
