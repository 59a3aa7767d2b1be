#!/bin/sh
# Save this on your laptop where only you can read it, and source it from ~/.bashrc or ~/.zshrc.
# It has a token of yours, which `labq token revoke @ID@` on a lab box ends.
labq() (
  # The token goes through a pipe, so that no other process can see it.
  call() {
    route=$1
    shift
    printf 'header = "Authorization: Bearer %s"\n' '@TOKEN@' |
      curl -K - -sS -g -N --fail-with-body @OPTIONS@ -H 'Accept: text/plain' "$@" "@URL@/api/v1/$route"
  }
  encode() { od -An -v -tx1 | tr -d ' \n' | sed 's/../%&/g'; }
  word() { printf %s "$1" | encode; }
  # Sets job, from an id, a name or `last`.
  find_job() {
    case $1 in
    '' | *[!0-9_,:\[\]-]*) job=$(call "lookup?job=$(word "$1")") || { printf '%s\n' "$job" >&2 && exit 3; } ;;
    *) job=$1 ;;
    esac
  }
  # Sets query, and script to the first word that is a file and no option's value.
  read_options() {
    query='' script='' before=''
    for one in "$@"; do
      if [ -n "$script" ]; then
        query="$query&args=$(word "$one")"
      elif [ "$before" = --each ] || [ "${one#--each=}" != "$one" ]; then
        [ -f "${one#--each=}" ] || { printf 'labq: there is no file %s here\n' "${one#--each=}" >&2 && exit 2; }
        query="$query&each=$(encode <"${one#--each=}")"
      else
        case $before in
        -[eioJ] | --error | --input | --output | --job-name | --name | --wrap) ;;
        *) [ -f "$one" ] && script=$one ;;
        esac
        [ -n "$script" ] || [ "$one" = --each ] || query="$query&options=$(word "$one")"
      fi
      before=$one
    done
  }
  verb=${1:-help}
  [ $# -eq 0 ] || shift
  case $verb in
  submit)
    read_options "$@"
    call "jobs?script_name=$(word "${script##*/}")$query" --data-binary "@${script:-/dev/null}"
    ;;
  queue) call 'queue?limit=1000' ;;
  show) find_job "$1" && call "jobs/$job" ;;
  logs)
    if [ "$1" = -f ]; then
      find_job "$2" && call "jobs/$job/log?follow=true"
    elif [ "${2:-}" = -f ]; then
      find_job "$1" && call "jobs/$job/log?follow=true"
    else
      find_job "$1" && call "jobs/$job/log"
    fi
    ;;
  cancel) for one in "$@"; do find_job "$one" && call "jobs/$job" -X DELETE || exit; done ;;
  *)
    echo 'usage: labq submit [OPTION]... SCRIPT [ARGUMENT]... | queue | show JOB | logs [-f] JOB | cancel JOB...' >&2
    exit 2
    ;;
  esac
)
