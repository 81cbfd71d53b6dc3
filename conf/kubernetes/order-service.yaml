# A service with mq-sidecar as a native sidecar (Kubernetes 1.29 or later). Change the two images and the config, then:
#   kubectl create secret generic order-service-mq --from-literal=username=... --from-file=password=...
#   kubectl apply -f order-service.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: order-service-mq
data:
  sidecar.conf: |
    [sidecar]
    # The pod's fsGroup, which both users are in.
    socket_group = 10001
    # The kubelet and Prometheus come from outside the pod.
    http = 0.0.0.0:9464
    log_format = json
    shutdown_timeout = 10s

    [broker]
    kind = rocketmq
    address = rocketmq-nameserver:9876
    username = ${MQ_USERNAME}
    password_file = /run/secrets/mq/password

    [subscription orders]
    topic = order_event
    group = order-service
    key = json:/orderId
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: order-service
spec:
  replicas: 2
  selector:
    matchLabels:
      app: order-service
  template:
    metadata:
      labels:
        app: order-service
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      # The sidecar is told to stop only once the app has exited, so this covers both: the app's drain (25s in the
      # client libraries) and then shutdown_timeout.
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      initContainers:
        - name: mq-sidecar
          image: mq-sidecar:0.1.0
          # This makes it a sidecar: started before the app, and stopped after it.
          restartPolicy: Always
          env:
            - name: MQ_USERNAME
              valueFrom:
                secretKeyRef:
                  name: order-service-mq
                  key: username
          ports:
            - name: mq-metrics
              containerPort: 9464
          # No probe waits for the app or the broker.
          startupProbe:
            httpGet: {path: /readyz, port: mq-metrics}
            periodSeconds: 1
            failureThreshold: 30
          readinessProbe:
            httpGet: {path: /readyz, port: mq-metrics}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: mq-metrics}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 64Mi}
            # Well above buffer_memory, for large messages and for commands run with `kubectl exec`.
            limits: {memory: 256Mi}
          securityContext:
            runAsUser: 10001
            runAsGroup: 10001
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: mq-socket, mountPath: /run/mq-sidecar}
            - {name: mq-state, mountPath: /var/lib/mq-sidecar}
            # The whole directory: a subPath mount would never see a change.
            - {name: mq-config, mountPath: /etc/mq-sidecar, readOnly: true}
            - {name: mq-secret, mountPath: /run/secrets/mq, readOnly: true}
      containers:
        - name: app
          image: order-service:1.0.0
          securityContext:
            runAsUser: 1000
            runAsGroup: 1000
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          volumeMounts:
            # Connecting to a socket needs no write access to its directory.
            - {name: mq-socket, mountPath: /run/mq-sidecar, readOnly: true}
      volumes:
        - name: mq-socket
          emptyDir: {medium: Memory, sizeLimit: 1Mi}
        # It outlives a restart of the container, which then resumes at once. Open cases are kept on the broker.
        - name: mq-state
          emptyDir: {}
        - name: mq-config
          configMap:
            name: order-service-mq
        - name: mq-secret
          secret:
            secretName: order-service-mq
            defaultMode: 0440
