# Build from the repository's root:  docker build -f deploy/Dockerfile -t distfs .

# numba uses a cached kernel only on the kind of CPU that it was compiled for.
# "native" is the building machine's; "x86-64-v3" serves every machine with AVX2.
ARG CPU=native

FROM python:3.15-slim AS cpu-native

FROM cpu-native AS cpu-x86-64-v3
ENV NUMBA_CPU_NAME=x86-64-v3 NUMBA_CPU_FEATURES=""

FROM cpu-${CPU}
ENV NUMBA_CACHE_DIR=/var/cache/distfs NUMBA_NUM_THREADS=1 DISTFS_RUNS=/runs

# What your models and storage need, such as "lightgbm s3fs", and pins that match your clients.
ARG PACKAGES=""
COPY . /opt/distfs
RUN pip install --no-cache-dir /opt/distfs $PACKAGES \
    && useradd --uid 10001 --create-home distfs \
    && install -d -o distfs -g distfs "$NUMBA_CACHE_DIR" "$DISTFS_RUNS"

USER 10001
WORKDIR /home/distfs
RUN python /opt/distfs/deploy/compile_kernels.py

CMD ["distfs", "--help"]
