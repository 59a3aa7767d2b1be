#!/usr/bin/env bash
# What the lines of a scenario may call.

# Waits until a command prints exactly this.
await() {
  local wanted=$1
  shift
  until [[ $("$@" 2>&1) == "$wanted" ]]; do
    ((SECONDS < 20)) || { echo "gave up waiting for '$wanted' from: $*"; return 99; }
    sleep 0.1
  done
}

# Hides what a clock decides, and keeps the columns.
timeless() {
  sed -E 's/20[0-3][0-9]-[0-9-]{5}T[0-9:]{8}/YYYY-MM-DDThh:mm:ss/g; s/RunTime=[0-9:]+/RunTime=/
          s/^... ... [0-9 :]{11} 20..$/DATE/; s/ 0:[0-5][0-9]\b/ m:ss/g'
}

# Hides the values of these keys in scontrol's records.
without() {
  local keys=$*
  sed -E "s/\b(${keys// /|})=[^ ]*/\1=/g"
}

show_job() {
  scontrol "${@:2}" show job "$1" | timeless | without AllocNode:Sid Priority Scheduler CPU_IDs
}

# Those of sacct's fields that the Slurm that is compared with does not have.
export NEWER_FIELDS='^(Exclusive|Extra|FailedNode|Licenses|.*SLUID|OverSubscribe|Planned.*|QOSREQ|ReqReservation|Restarts|SegmentSize|Std.*)$'

# Runs a job with these options, and prints the variables that describe it.
variables() {
  sbatch --quiet --wait --output=variables "$@" --wrap env
  grep -E '^(SLURM|ENVIRONMENT=)' variables | grep -vE '^SLURM_(CONF|WORKING_CLUSTER|GET_USER_ENV)=' |
    grep -vE '^SLURM_(JOB_START_TIME|JOB_END_TIME|TRES_PER_TASK)=' | # Newer than the Slurm that is compared with.
    without SLURM_TASK_PID | sort
}
