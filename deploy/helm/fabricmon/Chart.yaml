apiVersion: v2
name: fabricmon
description: Watches the InfiniBand and RoCE network of a GPU cluster, and names the culprit
type: application
version: 0.2.0
appVersion: 0.2.0
