# From the repository's root: docker build -f compose/Dockerfile .
FROM python:3.13-slim AS build
COPY . /source
RUN python -m venv /opt/forebay \
    && /opt/forebay/bin/pip install --no-cache-dir -c /source/.ci/constraints.txt /source

FROM python:3.13-slim
# unar reads rar, sit and pkg archives.
RUN apt-get update && apt-get install -y --no-install-recommends unar \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --system --uid 10001 forebay
COPY --from=build /opt/forebay /opt/forebay
ENV PATH=/opt/forebay/bin:$PATH
USER forebay
EXPOSE 8420
ENTRYPOINT ["forebay"]
CMD ["serve"]
