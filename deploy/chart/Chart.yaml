apiVersion: v2
name: muster
description: Collectives that give the exact answer, or an error that names the rank at fault
type: application
version: 0.1.0
appVersion: 0.1.0
# For native sidecars.
kubeVersion: ">=1.29.0-0"
