# For a machine with an NVIDIA GPU. torch's wheel brings CUDA, so the host needs only the driver and
# NVIDIA's container toolkit. docs/deployment.md has the commands.
FROM python:3.12-slim-bookworm

# Triton compiles a launcher in C for each kernel, at its first use.
RUN apt-get update \
    && apt-get install -y --no-install-recommends gcc libc6-dev \
    && rm -rf /var/lib/apt/lists/*

WORKDIR /app
COPY requirements.txt ./
RUN pip install --no-cache-dir --prefer-binary -r requirements.txt

RUN useradd --create-home --uid 1000 antiphon && install -d -o antiphon /data /app
COPY --chown=antiphon app.py LICENSE ./
COPY --chown=antiphon assets assets
COPY --chown=antiphon speech speech
COPY --chown=antiphon ui ui
USER antiphon

ENV ANTIPHON_HOME=/data/antiphon \
    HF_HOME=/data/huggingface \
    TRITON_CACHE_DIR=/data/triton \
    GRADIO_SERVER_NAME=0.0.0.0
VOLUME /data
EXPOSE 7860
ENTRYPOINT ["python", "app.py"]
