# From the repository's root: docker build -f deploy/images/edge.Dockerfile -t onceseen-edge .
ARG BASE=python:3.12.11-slim-bookworm

FROM $BASE AS build
# A requirement to put in the place of onnxruntime, such as onnxruntime-gpu[cuda,cudnn].
ARG GPU_RUNTIME=""
COPY . /source
RUN python3 -m venv /opt/onceseen \
    && /opt/onceseen/bin/pip install --constraint /source/deploy/images/constraints.txt /source \
    && if [ -n "$GPU_RUNTIME" ]; then \
        /opt/onceseen/bin/pip uninstall --yes onnxruntime \
        && /opt/onceseen/bin/pip install "$GPU_RUNTIME"; \
    fi

FROM $BASE
RUN useradd --uid 10001 --create-home --home-dir /var/lib/onceseen onceseen
COPY --from=build /opt/onceseen /opt/onceseen
ENV PATH=/opt/onceseen/bin:$PATH \
    ONCESEEN_HOST=0.0.0.0 \
    ONCESEEN_CACHE_DIR=/var/lib/onceseen/cache
USER 10001
WORKDIR /var/lib/onceseen
EXPOSE 8000
ENTRYPOINT ["onceseen"]
CMD ["serve"]
