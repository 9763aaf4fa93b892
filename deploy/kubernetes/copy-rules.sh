#!/bin/sh
# Writes prometheusrule.yml. Run it after an edit of ../prometheus/rules.yml.
set -eu
cd "$(dirname "$0")"
{
  cat <<END
# Written by copy-rules.sh: edit ../prometheus/rules.yml instead.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: streameval
spec:
END
  sed '/^ *#/d; /^$/d; s/^/  /' ../prometheus/rules.yml
} >prometheusrule.yml
