# shellcheck shell=bash
# Helpers for the MPI checks. `. mpi.sh NAME` enters a temporary folder and builds ./ranks there with mpicc.NAME.
# A check ends with `pass` or `fail WHY`; any other exit is a failure.
set -u
label=$1
name=accept-$1-$$
failure="stopped early"
program=$(realpath "$(dirname "${BASH_SOURCE[0]}")/ranks.c")
work=$(mktemp -d)
cd "${work:?}" || { echo "FAIL $label: no temporary folder"; exit 1; }

finish() {
  timeout 20 scancel --name "$name" >/dev/null 2>&1
  [[ -z $failure ]] || tail -n 15 ./*.log 2>/dev/null
  cd / && rm -rf "$work"
  [[ -z $failure ]] && { echo "PASS $label (${SECONDS} s)"; exit 0; }
  echo "FAIL $label: $failure"
  exit 1
}
trap finish EXIT
trap exit INT TERM
fail() { failure=$*; exit; }
pass() { failure=; exit; }

# expect FILE NODE...: one NODE for each rank, in rank order
expect() {
  local file=$1 rank=0 node
  shift
  for node; do echo "rank $((rank++)) of $# on $node total 332833500"; done >expected
  grep '^rank ' "$file" 2>/dev/null | sort | cmp -s - expected || fail "wrong ranks, nodes or sums in $file"
}

# batch LOG COMMAND SBATCH-OPTION...: run to the end, and return the job's exit status
batch() {
  timeout 60 sbatch --wait -J "$name" -p main -t 2 -o "$1" "${@:3}" --wrap "$2" >>sbatch.log 2>&1
}

"mpicc.$label" "$program" -o ranks >build.log 2>&1 || fail "mpicc.$label could not build the program"
