# From the root of the checkout: docker build -f examples/container/Dockerfile -t gated .
FROM python:3.13 AS build
WORKDIR /source
COPY LICENSE README.md pyproject.toml setup.py ./
COPY csrc csrc
COPY rawprobe rawprobe
RUN pip wheel --wheel-dir /wheels .

FROM python:3.13-slim
RUN --mount=from=build,source=/wheels,target=/wheels pip install --no-index /wheels/rawprobe-*.whl
COPY examples/policy.toml /etc/rawprobe/policy.toml
COPY examples/container/entrypoint.sh /usr/local/bin/
USER 65534:65534
ENTRYPOINT ["entrypoint.sh"]
CMD ["echo", "The check passed, so the workload runs."]
