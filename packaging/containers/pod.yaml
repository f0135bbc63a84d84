# The key and the registry's token reach only the sidecar:
#
#   kubectl create secret generic envofs --from-file=key --from-file=token
apiVersion: v1
kind: Pod
metadata:
  name: agent
spec:
  initContainers:
    - name: envofs
      image: my-envofs
      restartPolicy: Always # a sidecar: it starts before the agent, and stops after it
      args:
        - up
        - acme/dev
        - --dir=/workspace
        - --registry=https://registry.example.com
        - --key-file=/etc/envofs/key
        - --allow-uid=1000
        - --secrets=closed # the sidecar cannot see which of the agent's processes asks
        - --watch
        - --foreground
      env:
        - name: ENVO_TOKEN
          valueFrom:
            secretKeyRef: {name: envofs, key: token}
      securityContext:
        privileged: true # Kubernetes requires it for Bidirectional
      startupProbe:
        exec:
          command: [envofs, status, /workspace]
        periodSeconds: 1
        failureThreshold: 120
      volumeMounts:
        - {name: workspace, mountPath: /workspace, mountPropagation: Bidirectional}
        - {name: key, mountPath: /etc/envofs, readOnly: true}
        - {name: state, mountPath: /root} # the journal, which a restarted sidecar needs
  containers:
    - name: agent
      image: my-agent
      command: [/project/.envo/enter, claude, -p, Triage the new issues]
      workingDir: /project
      securityContext:
        runAsUser: 1000
        allowPrivilegeEscalation: false
      volumeMounts:
        - {name: workspace, mountPath: /project, mountPropagation: HostToContainer}
  restartPolicy: Never
  volumes:
    - {name: workspace, emptyDir: {}}
    - {name: state, emptyDir: {}}
    - name: key
      secret:
        secretName: envofs
        defaultMode: 0400
        items: [{key: key, path: key}]
