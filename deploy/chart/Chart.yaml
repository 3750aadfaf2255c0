apiVersion: v2
name: claimwatch
description: Audits who may touch a Kubernetes cluster's devices and CPUs
type: application
version: 0.1.0
appVersion: 0.1.0
