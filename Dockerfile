FROM mambaorg/micromamba:2 AS installer

FROM python:3.12-slim

# conda-forge packages, as `orvanta languages` names them: --build-arg RUNTIMES="bun go-nocgo"
ARG RUNTIMES=""
COPY --from=installer /bin/micromamba /usr/local/bin/micromamba
RUN if [ -n "$RUNTIMES" ]; then \
        set -f \
        && micromamba create --yes --prefix /opt/runtimes \
            --override-channels --channel conda-forge $RUNTIMES \
        && micromamba clean --all --yes; \
    fi
# Last, so that a runtime which brings its own Python does not replace this one.
ENV PATH="$PATH:/opt/runtimes/bin"

# Python packages for query languages, handlers and scripts: --build-arg PACKAGES="duckdb pytz"
ARG PACKAGES=""
COPY pyproject.toml README.md /src/
COPY orvanta /src/orvanta
COPY tasks /src/tasks
COPY executors /src/executors
RUN set -f && pip install --no-cache-dir /src $PACKAGES && rm -r /src

# A new volume takes its owner from the folder that it covers.
RUN useradd --create-home --uid 10001 orvanta && install -d -o orvanta -g orvanta /data
USER 10001
WORKDIR /home/orvanta
COPY examples examples
ENV PYTHONUNBUFFERED=1 ORVANTA_CACHE_DIR=/data/cache

CMD ["celery", "-A", "orvanta", "worker", "--loglevel=info"]
