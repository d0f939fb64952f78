# A pod whose daemon shares a macvlan interface from Multus. It needs Kubernetes 1.29.
# Set the node's interface, the address and the image, and run: kubectl apply -f pod-macvlan.yaml
apiVersion: k8s.cni.cncf.io/v1
kind: NetworkAttachmentDefinition
metadata:
  name: udpdk-macvlan
spec:
  config: |
    {
      "cniVersion": "0.3.1",
      "type": "macvlan",
      "master": "eth1",
      "mode": "bridge",
      "ipam": {"type": "static", "addresses": [{"address": "192.0.2.1/24"}]}
    }
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: udpdk-macvlan
data:
  udpdk.ini: |
    [port0]
    device = xdp:net1

    [dpdk]
    name = pod
    group = 10000
    # The node may have free ones, which a pod that has not asked for them cannot use.
    hugepages = off
    http = 0.0.0.0:9473
---
apiVersion: v1
kind: Pod
metadata:
  name: udpdk-macvlan
  annotations:
    k8s.v1.cni.cncf.io/networks: udpdk-macvlan
spec:
  automountServiceAccountToken: false
  initContainers:
    # A sidecar: it starts before the program, and ends after it.
    - name: daemon
      restartPolicy: Always
      image: udpdk
      imagePullPolicy: IfNotPresent
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities:
          drop: [ALL]
          add: [NET_RAW, NET_ADMIN, BPF, IPC_LOCK, SETUID, SETGID, KILL]
      resources:
        requests: {cpu: 500m, memory: 256Mi}
      ports:
        - {name: metrics, containerPort: 9473}
      startupProbe:
        httpGet: {path: /healthz, port: 9473}
        periodSeconds: 1
        timeoutSeconds: 5
        failureThreshold: 60
      livenessProbe:
        httpGet: {path: /healthz, port: 9473}
        timeoutSeconds: 5
      volumeMounts:
        - {name: config, mountPath: /etc/udpdk, readOnly: true}
        - {name: run, mountPath: /run}
  containers:
    # Put yours here. Its image needs the daemon's version of udpdk.
    - name: program
      image: udpdk
      imagePullPolicy: IfNotPresent
      command: [udpdk-pingpong, -f, pong]
      securityContext:
        runAsUser: 10000
        runAsGroup: 10000
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities:
          drop: [ALL]
      volumeMounts:
        - {name: config, mountPath: /etc/udpdk, readOnly: true}
  volumes:
    - name: config
      configMap: {name: udpdk-macvlan}
    - name: run
      emptyDir: {medium: Memory}
