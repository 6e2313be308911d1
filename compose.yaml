# Two replicas and PostgreSQL behind nginx. Not built or run: CI has no container engine.
#
#   export ANTHROPIC_API_KEY=... PGPASSWORD=... SECONDCHAIR_SEALING_KEYS=$(secondchair sealing new)
#   docker compose run --rm gateway keys add first
#   docker compose up
#
# Keep the sealing key and the password for later starts: what is stored opens only with them.
services:
  gateway:
    build: .
    deploy: { replicas: 2 }
    restart: unless-stopped
    stop_grace_period: 45s
    depends_on:
      database: { condition: service_healthy }
    configs:
      - { source: secondchair, target: /etc/secondchair.toml }
    environment:
      SECONDCHAIR_CONFIG: /etc/secondchair.toml
      SECONDCHAIR_SEALING_KEYS: ${SECONDCHAIR_SEALING_KEYS:?make one with secondchair sealing new}
      ANTHROPIC_API_KEY: ${ANTHROPIC_API_KEY:?}
      PGPASSWORD: ${PGPASSWORD:?}

  database:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: secondchair
      POSTGRES_PASSWORD: ${PGPASSWORD:?}
    volumes: [database:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, secondchair]
      interval: 2s
      retries: 30

  proxy:
    image: nginx:stable
    restart: unless-stopped
    depends_on: [gateway]
    ports: ["127.0.0.1:8787:80"]
    configs:
      - { source: nginx, target: /etc/nginx/conf.d/default.conf }

volumes:
  database:

configs:
  secondchair:
    content: |
      database_url = "postgresql://secondchair@database/secondchair"

      [upstreams.claude]
      kind = "anthropic"
      api_key_env = "ANTHROPIC_API_KEY"
  nginx:
    content: |
      resolver 127.0.0.11 valid=5s;
      upstream gateways {
        zone gateways 64k;
        server gateway:8787 resolve;
      }
      server {
        listen 80;
        client_max_body_size 32m;
        location / {
          proxy_pass http://gateways;
          proxy_http_version 1.1;
          proxy_set_header Host $$http_host;
          proxy_read_timeout 1h;
          # With buffering, nginx writes prompts and replies to temporary files.
          proxy_buffering off;
          proxy_request_buffering off;
        }
      }
