# A pod whose daemon drives an SR-IOV function on vfio-pci. It needs Kubernetes 1.29, Multus, the
# SR-IOV CNI and the SR-IOV device plugin. Set the resource's name, in all three places, the address
# and the image, and run: kubectl apply -f pod-sriov.yaml
apiVersion: k8s.cni.cncf.io/v1
kind: NetworkAttachmentDefinition
metadata:
  name: udpdk-sriov
  annotations:
    k8s.v1.cni.cncf.io/resourceName: intel.com/sriov_vfio
spec:
  config: |
    {"cniVersion": "0.3.1", "type": "sriov"}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: udpdk-sriov
data:
  udpdk.ini: |
    [port0]
    # Only the daemon's container has this variable. The program does not need it.
    device = $PCIDEVICE_INTEL_COM_SRIOV_VFIO
    ip_addr = 192.0.2.1/24

    [dpdk]
    name = pod
    group = 10000
    http = 0.0.0.0:9473
---
apiVersion: v1
kind: Pod
metadata:
  name: udpdk-sriov
  annotations:
    k8s.v1.cni.cncf.io/networks: udpdk-sriov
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
          add: [IPC_LOCK, SYS_RESOURCE, SETUID, SETGID, KILL, CHOWN, DAC_OVERRIDE]
      resources:
        limits:
          cpu: 1
          memory: 512Mi
          hugepages-2Mi: 256Mi
          intel.com/sriov_vfio: 1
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
        - {name: hugepages, mountPath: /dev/hugepages}
  containers:
    # Put yours here. Its image needs the daemon's version of udpdk.
    - name: program
      image: udpdk
      imagePullPolicy: IfNotPresent
      command: [udpdk-pingpong, -f, pong]
      # With limits on every container, a node's static CPU policy gives each a core of its own.
      resources:
        limits: {cpu: 1, memory: 256Mi}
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
      configMap: {name: udpdk-sriov}
    - name: run
      emptyDir: {medium: Memory}
    - name: hugepages
      emptyDir: {medium: HugePages}
