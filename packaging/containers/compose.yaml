# In the project's directory:
#
#   envofs up acme/dev --allow-uid 1000
#   docker compose run --rm agent
services:
  agent:
    image: my-agent
    user: "1000:1000"
    working_dir: /project
    entrypoint: [/project/.envo/enter]
    command: [claude]
    volumes:
      - type: bind
        source: .
        target: /project
        bind:
          propagation: rslave
