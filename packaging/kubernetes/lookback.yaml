# Records every Linux node. docs/guides/kubernetes.md says how to get the image onto the nodes.
apiVersion: v1
kind: Namespace
metadata:
  name: lookback
  labels:
    # The lower levels forbid the host's pids and folders.
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: lookback
  namespace: lookback
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: lookback
  template:
    metadata:
      labels:
        app.kubernetes.io/name: lookback
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      # It reads the nodes' programs through /proc, and containers' names through /proc/1/root.
      hostPID: true
      # It never asks the API server.
      automountServiceAccountToken: false
      enableServiceLinks: false
      priorityClassName: system-node-critical
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      containers:
        - name: lookback
          image: lookback:0.1.0
          args: [daemon, --metrics, /metrics/lookback.prom]
          securityContext:
            readOnlyRootFilesystem: true
            seccompProfile:
              type: RuntimeDefault
            # The runtime's own profiles forbid it to read the host's processes.
            appArmorProfile:
              type: Unconfined
            seLinuxOptions:
              type: spc_t
            capabilities:
              drop: [ALL]
              add:
                - BPF # loads its programs
                - PERFMON # attaches them, and takes samples
                - SYS_ADMIN # sees cgroups as the host does, and opens ftrace
                - SYS_PTRACE # reads other processes' stacks and files
                - CHECKPOINT_RESTORE # opens the files that they have mapped
                - DAC_READ_SEARCH # reads those files, whoever owns them
                - DAC_OVERRIDE # reads the rings of programs that use the library
                - FOWNER # removes those rings
                - SYSLOG # gets the addresses of the kernel's symbols
                - SYS_NICE # keeps up with a busy node
          # It first saves what an earlier recorder has left, for up to two minutes.
          startupProbe:
            exec:
              command: [lookback, status]
            periodSeconds: 5
            timeoutSeconds: 15
            failureThreshold: 60
          livenessProbe:
            exec:
              command: [lookback, status]
            periodSeconds: 30
            timeoutSeconds: 15
          # No limits: the memory grows with the node's CPUs, and a throttled recorder loses events.
          resources:
            requests:
              cpu: 10m
              memory: 128Mi
          volumeMounts:
            - {name: snapshots, mountPath: /var/lib/lookback}
            - {name: runtime, mountPath: /run/lookback}
            - {name: pins, mountPath: /sys/fs/bpf}
            - {name: cgroups, mountPath: /sys/fs/cgroup, readOnly: true}
            - {name: metrics, mountPath: /metrics}
        # The recorder itself never listens on the network.
        - name: metrics
          image: prom/node-exporter:v1.8.2
          args:
            - --web.listen-address=:9464
            - --web.disable-exporter-metrics
            - --collector.disable-defaults
            - --collector.textfile
            - --collector.textfile.directory=/metrics
          ports:
            - {name: metrics, containerPort: 9464}
          securityContext:
            runAsNonRoot: true
            runAsUser: 65534
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            seccompProfile:
              type: RuntimeDefault
            capabilities:
              drop: [ALL]
          resources:
            requests:
              cpu: 1m
              memory: 16Mi
          volumeMounts:
            - {name: metrics, mountPath: /metrics, readOnly: true}
      volumes:
        - name: snapshots
          hostPath: {path: /var/lib/lookback, type: DirectoryOrCreate}
        # A pod that uses the library mounts this folder too.
        - name: runtime
          hostPath: {path: /run/lookback, type: DirectoryOrCreate}
        # The rings go on recording here while the container restarts.
        - name: pins
          hostPath: {path: /sys/fs/bpf, type: Directory}
        - name: cgroups
          hostPath: {path: /sys/fs/cgroup, type: Directory}
        - name: metrics
          emptyDir: {medium: Memory}
