apiVersion: v2
name: fabricmap
description: Keeps a GPU cluster's scheduler told how its nodes are wired
type: application
version: 0.2.0
appVersion: "0.2.0"
kubeVersion: ">=1.27.0-0"
