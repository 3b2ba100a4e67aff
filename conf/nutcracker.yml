# twemproxy, spreading keys over the two servers that shard.conf describes.
#
#     nutcracker --conf-file conf/nutcracker.yml --stats-addr 127.0.0.1 --output nutcracker.log

pagedis:
  listen: 127.0.0.1:22121
  redis: true
  hash: fnv1a_64
  distribution: ketama
  # Keys with the same text between braces share a shard.
  hash_tag: "{}"
  # A shard that is down must give errors. Ejecting it would send its keys elsewhere.
  auto_eject_hosts: false
  # Milliseconds. Leave time for values to come from the swap file.
  timeout: 5000
  # Keys follow the names, so a shard can move to another address.
  servers:
    - 127.0.0.1:7001:1 shard1
    - 127.0.0.1:7002:1 shard2
