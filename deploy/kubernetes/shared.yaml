# What the scheduler, the workers and the CronJob have in common.
apiVersion: v1
kind: ConfigMap
metadata:
  name: daskmm-settings
data:
  HOME: /tmp
  # Without this, a run whose workers have all gone waits for ever.
  DASK_DISTRIBUTED__SCHEDULER__NO_WORKERS_TIMEOUT: 10m
  # Without this, workers drop their copies of a model between calls, and fetch them again.
  DASK_DISTRIBUTED__SCHEDULER__ACTIVE_MEMORY_MANAGER__START: "False"
  # A network policy binds only where the network plugin enforces it, so peers also need the key.
  DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION: "True"
  DASK_DISTRIBUTED__COMM__TLS__CA_FILE: /tls/ca.pem
  DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__CERT: /tls/cert.pem
  DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__KEY: /tls/key.pem
  DASK_DISTRIBUTED__COMM__TLS__WORKER__CERT: /tls/cert.pem
  DASK_DISTRIBUTED__COMM__TLS__WORKER__KEY: /tls/key.pem
  DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT: /tls/cert.pem
  DASK_DISTRIBUTED__COMM__TLS__CLIENT__KEY: /tls/key.pem
---
# The inbox, the stream and the store. Its file system needs hard links, as NFS and CephFS have.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: daskmm-data
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: { storage: 50Gi }
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: daskmm-peers-only
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: daskmm }
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: { app.kubernetes.io/name: daskmm }
