# From the checkout's root: docker build -f deploy/Dockerfile -t omnivoice-rt .
# PyTorch's wheels bring CUDA's libraries, and NVIDIA's container toolkit brings the driver.
FROM python:3.11-slim-bookworm

# Triton compiles its launchers with a C compiler as the server starts.
RUN apt-get update \
 && apt-get install -y --no-install-recommends gcc libc6-dev \
 && rm -rf /var/lib/apt/lists/*

ARG EXTRAS=server,clone
RUN --mount=target=/source \
    python -m venv /opt/venv \
 && /opt/venv/bin/pip install --no-cache-dir "/source[$EXTRAS]"

RUN useradd --uid 10001 --home-dir /tmp omnivoice && install -d -o omnivoice /voices /models
USER 10001
# GKE mounts the driver in /usr/local/nvidia, and leaves it to the image to look there.
ENV PATH=/opt/venv/bin:$PATH \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64 \
    HF_HOME=/models \
    OMNIVOICE_CACHE=/models/tuning \
    OMNIVOICE_VOICES=/voices \
    OMNIVOICE_HOST=0.0.0.0 \
    OMNIVOICE_HTTP_PORT=8000
EXPOSE 8000 50051
ENTRYPOINT ["omnivoice-rt"]
CMD ["serve"]
