# An edge node for JetPack 6. docs/reference/jetson.md says where BASE and the wheel come from.
ARG BASE

FROM $BASE AS build
RUN apt-get update && apt-get install --yes --no-install-recommends python3-venv
COPY . /source
# JetPack's ONNX Runtime is built against NumPy 1, and shares its files with the CPU build.
RUN python3 -m venv /opt/onceseen \
    && /opt/onceseen/bin/pip install /source "numpy==1.26.4" \
    && /opt/onceseen/bin/pip uninstall --yes onnxruntime \
    && /opt/onceseen/bin/pip install /source/deploy/images/onnxruntime*.whl "numpy==1.26.4"

FROM $BASE
# The GPU also needs the group render, whose number differs by board: give it with --group-add.
RUN useradd --uid 10001 --groups video --create-home --home-dir /var/lib/onceseen onceseen
COPY --from=build /opt/onceseen /opt/onceseen
ENV PATH=/opt/onceseen/bin:$PATH \
    ONCESEEN_HOST=0.0.0.0 \
    ONCESEEN_DEVICE=cuda \
    ONCESEEN_CACHE_DIR=/var/lib/onceseen/cache
USER 10001
WORKDIR /var/lib/onceseen
EXPOSE 8000
ENTRYPOINT ["onceseen"]
CMD ["serve"]
