format: 1
waivers:
- rule: status-grant-incomplete
  object:
    group: ""
    kind: ServiceAccount
    namespace: dra
    name: plugin
  author: admin
  reason: Planned.
  expires_at: "2999-01-01T00:00:00Z"
  severity: high
  evidence:
  - "claim-status: any claim"
  - "claim-status: namespace *"
  - "claim-status: verb patch"
  - "claim-status: verb update"
