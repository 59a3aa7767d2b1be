#!/bin/bash
# Cancels some jobs, and then prints the state of all with one squeue, and the next part of their logs.
#
# shellcheck disable=SC2154 # poll.rs and connection.rs set the variables.
unset "${!SQUEUE_@}" "${!SACCT_@}" "${!SCANCEL_@}"
export SLURM_TIME_FORMAT=%s
[[ -z $site ]] || export SLURM_CLUSTERS=$site

((${#cancels[@]} == 0)) || scancel -Q -u "$(id -un)" "${cancels[@]}"
queue=$(squeue -h -a -t all -u "$(id -un)" \
  -O 'JobID:|,State:|,StartTime:|,TimeUsed:|,exit_code:|,tres-alloc:|,NodeList:|,Reason:|') || exit
gone=
for id in "${ids[@]}"; do
  [[ $'\n'$queue == *$'\n'"$id|"* ]] || gone+=${gone:+,}$id
done
if [[ $gone ]]; then
  history=$(sacct -n -P -X -j "$gone" -o JobIDRaw,State,Start,Elapsed,ExitCode,AllocTRES,NodeList,Reason 2>&1) ||
    [[ $? == 127 || $history == *disabled* ]] || echo unsure
fi
printf '%s\n' "$history" "$queue" | sed 's/^/job /'

# The logs come second, so that those of a job that has ended are whole.
for at in "${!keys[@]}"; do
  dir=$base/jobs/${keys[at]}
  touch -c "$dir/seen"
  for log in "out ${out_offsets[at]}" "err ${err_offsets[at]}"; do
    printf 'log '
    [[ ! -f $dir/${log% *} ]] || tail -c "+$((${log#* } + 1))" "$dir/${log% *}" | head -c "$chunk" | base64 -w 0
    echo
  done
done

# Once a day, it removes what is in the lab by now. The id stays longer, so that a late forwarder submits nothing.
if [[ -z $(find "$base/jobs/tidied" -mtime -1 2>/dev/null) ]] && touch "$base/jobs/tidied"; then
  find "$base/jobs" -mindepth 2 -maxdepth 2 -name seen -mtime +7 -printf '%h\0' | while IFS= read -r -d '' dir; do
    [[ ! -e $dir/kept && (! -d $dir/files || -e $dir/fetched) ]] || continue
    find "$dir" -mindepth 1 -maxdepth 1 ! -name id -exec rm -rf {} +
  done
  find "$base/jobs" -mindepth 1 -maxdepth 1 -type d -mtime +365 -exec rm -rf {} +
fi >/dev/null 2>&1
exit 0
