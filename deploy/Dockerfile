# From the repository's root:
#   docker build --file deploy/Dockerfile --target cpu --tag deftstream:cpu .
#   docker build --file deploy/Dockerfile --target cuda --tag deftstream:cuda .

FROM python:3.11-slim AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PATH=/opt/deftstream/bin:$PATH
RUN python -m venv /opt/deftstream

# The usual torch brings CUDA's libraries, which are most of the image. For a smaller one that has
# no use for a GPU, give the index of CPU wheels that PyTorch's installation guide names.
ARG TORCH_INDEX=""
# The one that the tests last passed with. Its CUDA 13 needs NVIDIA's driver 580 or later.
ARG TORCH_VERSION=2.16.0
RUN pip install ${TORCH_INDEX:+--index-url "$TORCH_INDEX"} "torch==$TORCH_VERSION"

COPY . /source
RUN pip install --constraint /source/constraints.txt /source


FROM python:3.11-slim AS runtime
RUN useradd --uid 10001 --user-group --create-home --home-dir /var/lib/deftstream deftstream
COPY --from=build /opt/deftstream /opt/deftstream
# Nothing but the home and /tmp need be writable.
ENV PATH=/opt/deftstream/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    DEFTSTREAM_HOME=/var/lib/deftstream \
    NUMBA_CACHE_DIR=/var/lib/deftstream/.cache/numba
WORKDIR /var/lib/deftstream
EXPOSE 8710 8720 9464
ENTRYPOINT ["deftstream"]
CMD ["worker"]


FROM runtime AS cuda
# Triton builds its launcher with a C compiler, when it is first used.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends gcc libc6-dev \
    && rm -rf /var/lib/apt/lists/*
# Without a GPU it says so, rather than going on slowly.
ENV DEFTSTREAM_RUNTIME__DEVICE=cuda NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 10001:10001


FROM runtime AS cpu
ENV DEFTSTREAM_RUNTIME__DEVICE=cpu
USER 10001:10001
