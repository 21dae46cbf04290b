cluster_name: brackish
partitioner: org.apache.cassandra.dht.Murmur3Partitioner
endpoint_snitch: SimpleSnitch

# As in production: a node that is killed may forget writes that it acknowledged.
commitlog_sync: periodic
commitlog_sync_period: 10s

listen_address: ${host}
rpc_address: ${host}
storage_port: ${storage_port}
native_transport_port: ${client_port}

# Every node is a seed with a token of its own, so all can start at once.
auto_bootstrap: false
num_tokens: 1
initial_token: "${token}"
seed_provider:
  - class_name: org.apache.cassandra.locator.SimpleSeedProvider
    parameters:
      - seeds: "${seeds}"

authenticator: ${authenticator}
client_encryption_options:
  enabled: ${tls}
  optional: false
  store_type: PKCS12
  keystore: ${keystore}
  keystore_password: ${keystore_password}
  require_client_auth: ${client_certificates}
  truststore: ${truststore}
  truststore_password: ${keystore_password}

# For a small heap and few cores.
concurrent_reads: 8
concurrent_writes: 8
concurrent_counter_writes: 2
concurrent_materialized_view_writes: 2
commitlog_total_space: 512MiB
