replicas: 1
password: ""
# A hook that no node takes never ends.
hookNodes: {}
# Where the test serves the webhook. Without a url there is none.
webhook: {url: "", caBundle: ""}
