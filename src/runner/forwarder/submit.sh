#!/bin/bash
# Submits a job unless that has been done, and prints one word with its details: submitted, refused, withdrawn or unsure.
#
# Whoever gives a prepared folder the name $dir makes the submission. If sbatch's answer is then lost and no job can be
# found, the folder is set aside. A job runs only while $dir has its nonce, so one that turns up after that does nothing.
#
# shellcheck disable=SC2154 # submit.rs and connection.rs set the variables.
trap '' HUP PIPE
dir=$base/jobs/$key

answer() {
  printf '%s\n' "$@"
  cat "$dir/errors" 2>/dev/null
  exit 0
}

prepare() {
  echo "${new##*.}" >"$new/nonce" && base64 -d <<<"$script" >"$new/script" || exit
  if [[ $has_files ]]; then
    mkdir "$new/files" && tar -x -m -C "$new/files" || exit
    rm "$new/files/$end_mark" || exit
    find "$new/files" -type f -exec touch -d "@$untouched" {} + && touch "$new/sent" || exit
    while IFS= read -r -d '' link; do
      target=$(readlink "$link")
      [[ $target != "$folder"/* ]] || answer refused "it has no $target, which --snapshot-link links to"
    done < <(find "$new/files" -xtype l -print0)
    folder=$dir/files
  else
    [[ -d $folder && -x $folder || -z $below_home ]] || folder=$HOME/$below_home
    [[ -d $folder && -x $folder ]] || answer refused "it has no folder $named; make that there, name another with --chdir, or use --snapshot"
  fi
  printf '#!/bin/bash -l\ndir=%q nonce=%q folder=%q\n%s' "$dir" "${new##*.}" "$folder" "$wrapper" >"$new/job" || exit
}

submit() {
  local output=$dir/out error=$dir/out
  [[ -z $drops_output ]] || output=/dev/null error=/dev/null
  [[ -z $has_errors ]] || error=$dir/err
  unset SBATCH_ARRAY_INX SBATCH_WAIT
  (cd "$folder" && sbatch "${arguments[@]}" --parsable --job-name="$name" --chdir="$folder" --open-mode=append \
    --output="$output" --error="$error" "$dir/job") >"$dir/id" 2>"$dir/errors" </dev/null
  echo $? >"$dir/status"
}

# Whether sbatch has failed for a cause that passes: the network, or a limit that the user's other jobs have reached.
may_pass() {
  local transport='Socket timed out|Unable to contact slurm|temporarily unavailable|Zero Bytes|Communication [a-z]+ failure'
  grep -E -q "submission failed: .*($transport|Connection (timed out|re))" "$dir/errors" ||
    { grep -q MaxSubmit "$dir/errors" && [[ $(squeue -h -a -u "$(id -un)" -o %i) ]]; }
}

# Answers, unless the submission has come to nothing.
find_job() {
  [[ ! -e $dir/withdrawn ]] || answer withdrawn
  id=$(grep -E -m 1 '^[0-9]+(;[^ ]+)?$' "$dir/id" 2>/dev/null) && answer submitted "$id"
  status=$(cat "$dir/status" 2>/dev/null)
  unset "${!SQUEUE_@}"
  if ((status > 0 && status < 128)) && ! may_pass; then answer refused; fi

  flock -n "$dir/lock" true
  [[ $? != 1 ]] || answer unsure "sbatch has not answered yet"
  id=$(squeue -h -a -t all -u "$(id -un)" -n "$name" -o %i) || exit
  [[ $id ]] || id=$(cat "$dir/started" 2>/dev/null)
  if [[ $id ]]; then
    echo "${id%%$'\n'*}" >"$dir/id"
    answer submitted "${id%%$'\n'*}"
  fi
  # The controller may still be working on what a dead sbatch sent.
  [[ -z $(find "$dir" -maxdepth 1 -newermt '-20 seconds') ]] || answer unsure "sbatch gave no id"
}

if [[ -d $dir ]]; then
  find_job
  mv -T "$dir" "$dir.$$" && rm -rf "$dir.$$"
fi
type sbatch >/dev/null || exit
mkdir -p "$base/jobs" && new=$(mktemp -d "$base/jobs/new.XXXXXXXXXX") || exit
trap 'rm -rf "$new"' EXIT
touch "$new/seen" || exit
if [[ $is_cancelled ]]; then touch "$new/withdrawn" || exit; else prepare; fi
exec 9>"$new/lock"
flock -n 9
if mv -T "$new" "$dir" 2>/dev/null && [[ -z $is_cancelled ]]; then submit; fi
exec 9>&-
[[ -d $dir ]] || { echo "cannot make $dir" >&2; exit 1; }
find_job
answer unsure "sbatch gave no id"
