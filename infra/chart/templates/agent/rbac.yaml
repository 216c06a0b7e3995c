{{- with include "fabricmap.agent" . | fromJson }}
{{- $own := $.Values.nodeDataBroker }}
{{- $account := include "fabricmap.agentAccount" $ }}
{{- $name := print (include "fabricmap.clusterName" $) ".agent" }}
{{- if $own.serviceAccount.create }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ quote $account }}
  namespace: {{ quote $.Release.Namespace }}
  labels:
    {{- include "fabricmap.labels" $ | nindent 4 }}
  {{- include "fabricmap.given" (list $own.serviceAccount "annotations") | nindent 2 }}
{{- end }}
{{- if $own.rbac.create }}
{{- include "fabricmap.roles" (dict "root" $ "name" $name "account" $account "lines" (include "fabricmap.agentRules" .)) }}
{{- end }}
{{- if $own.validatingAdmissionPolicy.enabled }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ quote $name }}
  labels:
    {{- include "fabricmap.labels" $ | nindent 4 }}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes]}
  matchConditions:
    - name: agent
      expression: request.userInfo.username == "system:serviceaccount:{{ $.Release.Namespace }}:{{ $account }}"
  validations:
    - message: the agent may change only the Node that it runs on
      expression: >-
        object.metadata.name in
        request.userInfo.?extra[?"authentication.kubernetes.io/node-name"].orValue([])
    - message: the agent may change only annotations
      expression: >-
        object.spec == oldObject.spec &&
        object.metadata.?labels == oldObject.metadata.?labels &&
        object.metadata.?finalizers == oldObject.metadata.?finalizers &&
        object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ quote $name }}
  labels:
    {{- include "fabricmap.labels" $ | nindent 4 }}
spec:
  policyName: {{ quote $name }}
  validationActions: [Deny]
{{- end }}
{{- end }}
