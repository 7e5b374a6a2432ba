# An agent whose only way out is a proxy with an allow-list.

x-confined: &confined
  user: "65532:65532"
  read_only: true
  cap_drop: [ALL]
  security_opt: [no-new-privileges]

services:
  agent:
    <<: *confined
    image: busybox
    command: wget -O - http://api:8080/
    tmpfs: [/tmp]
    working_dir: /ws
    volumes:
      - ./workspace:/ws
      - /dev/null:/ws/.env:ro
      # Whole folders, so that neither can be renamed away, and no file can be added.
      - ./workspace/.github:/ws/.github:ro
      - ./workspace/.claude:/ws/.claude:ro
    deploy:
      resources:
        limits: { memory: 64m, pids: 64 }
    environment:
      http_proxy: http://proxy:8888
      https_proxy: http://proxy:8888
    networks: [inside]
    # Otherwise some versions of Docker pass queries on to the host's resolver, and DNS carries data out.
    dns: [127.0.0.1]
    depends_on:
      proxy: { condition: service_healthy }

  proxy:
    <<: *confined
    build:
      context: proxy
      args:
        BASE: ${PROXY_BASE:-alpine:3}
    healthcheck:
      test: netstat -ltn | grep -q :8888
      interval: 2s
    networks: [inside, outside]
    depends_on:
      api: { condition: service_healthy }

  # Stands for the service that the agent is meant to call.
  api:
    <<: *confined
    image: busybox
    command: sh -c "echo hello > /tmp/index.html && httpd -p 443 -h /tmp && exec httpd -f -p 8080 -h /tmp"
    tmpfs: [/tmp]
    healthcheck:
      test: wget -q -O /dev/null http://127.0.0.1:8080/
      interval: 2s
    networks:
      outside: { aliases: [api.example.com] }

  # Stands for a database that the agent has no business with.
  db:
    <<: *confined
    image: busybox
    command: httpd -f -p 5432
    networks: [outside]

networks:
  inside:
    internal: true
    # Without this the host has an address on the network, and its services can be reached.
    driver_opts:
      com.docker.network.bridge.inhibit_ipv4: "true"
  outside:
