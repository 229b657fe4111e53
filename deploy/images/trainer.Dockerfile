# From the repository's root: docker build -f deploy/images/trainer.Dockerfile -t onceseen-trainer .
ARG BASE=python:3.12.11-slim-bookworm

FROM $BASE AS build
# The address of PyTorch's index of CPU builds saves the gigabytes of CUDA in the usual one.
ARG TORCH_INDEX=""
# Add ray for --workers. The Ray cluster then runs this image too.
ARG EXTRAS="trainer,heic"
COPY . /source
RUN python3 -m venv /opt/onceseen \
    && /opt/onceseen/bin/pip install --constraint /source/deploy/images/constraints.txt \
        ${TORCH_INDEX:+--extra-index-url "$TORCH_INDEX"} "/source[$EXTRAS]"

FROM $BASE
RUN useradd --uid 10001 --create-home --home-dir /var/lib/onceseen onceseen
COPY --from=build /opt/onceseen /opt/onceseen
ENV PATH=/opt/onceseen/bin:$PATH \
    ONCESEEN_HOST=0.0.0.0 \
    ONCESEEN_HOME=/var/lib/onceseen/home \
    ONCESEEN_CACHE_DIR=/var/lib/onceseen/cache
USER 10001
WORKDIR /var/lib/onceseen
EXPOSE 8001
ENTRYPOINT ["onceseen"]
CMD ["train"]
