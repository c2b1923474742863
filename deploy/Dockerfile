# docker build --file deploy/Dockerfile --tag tracegrade .
FROM python:3.11-slim AS build
# Such as [msk,bedrock]. pyarrow, for Parquet exports, is always there.
ARG EXTRAS=""
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY service service
RUN python -m venv /opt/tracegrade
RUN /opt/tracegrade/bin/pip install --quiet --constraint constraints.txt ".${EXTRAS}" pyarrow

FROM python:3.11-slim
COPY --from=build /opt/tracegrade /opt/tracegrade
RUN useradd --uid 10001 --no-create-home --home-dir /tmp tracegrade
ENV PATH=/opt/tracegrade/bin:$PATH
ENV PYTHONUNBUFFERED=1
ENV TRACEGRADE_PRIVATE_DATABASE=false
USER 10001
WORKDIR /tmp
EXPOSE 4317 4318
ENTRYPOINT ["tracegrade"]
CMD ["serve", "--host", "0.0.0.0"]
