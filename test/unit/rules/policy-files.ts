// Policy files, each with what is wrong in it. A test holds these verdicts to the real API server.

export const POLICY = `apiVersion: security.kubearmor.com/v1
kind: KubeArmorPolicy
metadata:
  name: no-apt
  namespace: default
spec:
  selector:
    matchLabels:
      app: web
  process:
    matchDirectories:
      - dir: /opt/
        recursive: true
  action: Block
`;

type Edit = [title: string, from: string, to: string];

/** With the line and the start of the one finding. */
export const REFUSED: [...Edit, line: number, message: string][] = [
  [
    "a misspelt field",
    "recursive",
    "recursve",
    13,
    "spec.process.matchDirectories[0].recursve: there is no such field here, only dir, recursive,",
  ],
  ["a misspelt field with no value", "  action", "  acton:\n  action", 14, "spec.acton: there is no such field"],
  ["a label that is indented too little", "      app", "    app", 9, "spec.selector.app: there is no such field"],
  ["an action beside the spec", "  action", "action", 14, "action: there is no such field"],
  ["a misspelt field in metadata", "  namespace", "  namspace: a\n  namespace", 5, "metadata.namspace: there is no"],
  ["an action in lower case", "Block", "block", 14, 'spec.action: expected one of "Allow"'],
  ["a directory with no slash", "/opt/", "/opt", 12, "spec.process.matchDirectories[0].dir: expected an absolute"],
  ["a missing field", "dir: /opt/", "ownerOnly: true", 12, "spec.process.matchDirectories[0].dir: it is required"],
  ["a mapping for a list", "- dir", "  dir", 11, "spec.process.matchDirectories: expected array"],
  ["an empty item", "  action", "      -\n  action", 14, "spec.process.matchDirectories[1]: expected object"],
  ["a quoted boolean", "true", '"true"', 13, "spec.process.matchDirectories[0].recursive: expected boolean"],
  ["a label that YAML reads as a number", "web", "2", 9, "spec.selector.matchLabels.app: expected text"],
  ["a label that Kubernetes reads as a boolean", "web", "on", 9, "spec.selector.matchLabels.app: expected text"],
  ["a name in upper case", "no-apt", "No-Apt", 4, "metadata.name: expected lower-case"],
  ["no name", "  name: no-apt\n", "", 3, "metadata.name: it is required"],
  ["a label with a space", "spec:", "  labels: { team: a b }\nspec:", 6, "metadata.labels.team: expected at most 63"],
  ["a misspelt kind", "KubeArmorPolicy", "KubearmorPolicy", 2, "kind: expected one of KubeArmorPolicy,"],
  ["another group", "kubearmor.com", "kubearmor.io", 1, 'apiVersion: expected "security.kubearmor.com/v1"'],
  ["another version", "/v1", "/v2", 1, 'apiVersion: expected "security.kubearmor.com/v1"'],
  [
    "a section that is given twice",
    "  action",
    "  process:\n    matchPaths: [{ path: /bin/sh }]\n  action",
    14,
    "spec.process: it is given twice. Only this one is applied, so what line 10 says is lost.",
  ],
  [
    "a label that is given twice",
    "app: web",
    "app: web\n      app: api",
    10,
    "spec.selector.matchLabels.app: it is given twice",
  ],
];

export const ACCEPTED: Edit[] = [
  ["nothing unusual", "", ""],
  ["a boolean of YAML 1.1", "true", "yes"],
  ["a key with no value", "  action", "  file:\n  severity: ~\n  action"],
  ["a date for a message", "  action", "  message: 2030-01-01\n  action"],
  ["a name to be generated", "name: no-apt", "generateName: no-apt-"],
  ["what kubectl get adds", "spec:", "  creationTimestamp: null\n  generation: 2\nstatus: {}\nspec:"],
  [
    "labels and annotations",
    "spec:",
    '  labels: { example.test/a: B_1, c: "" }\n  annotations: { d: any text }\nspec:',
  ],
];
