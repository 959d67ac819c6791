# One server on SQLite: docker compose -f docker/compose.yaml up --build
name: betahat

services:
  betahat:
    build: ..
    init: true
    restart: unless-stopped
    # Longer than BETAHAT_SHUTDOWN_SECONDS.
    stop_grace_period: 30s
    ports:
      - 127.0.0.1:8000:8000
    environment:
      # With none given, a key is generated and printed at the first start.
      BETAHAT_API_KEYS: ${BETAHAT_API_KEYS:-}
      BETAHAT_PREDICT_KEYS: ${BETAHAT_PREDICT_KEYS:-}
    volumes:
      - home:/data

volumes:
  home:
