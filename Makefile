PYTHON ?= $(shell command -v python3.11 || command -v python3)
BIN := .venv/bin
# Without PEP 517, an old pip builds seqeval in a folder from which constraints.txt is not found.
INSTALLER ?= $(BIN)/python -m pip install --no-warn-conflicts --use-pep517
# The build compiles with a Numba of its own, which must be the version that then runs.
PINS := $(addsuffix =constraints.txt,PIP_CONSTRAINT PIP_BUILD_CONSTRAINT UV_BUILD_CONSTRAINT)
INSTALL := $(PINS) $(INSTALLER) --quiet --constraint constraints.txt
BEAM := $(shell sed -n 's/^apache-beam==//p' constraints.txt)
DATA ?= ../shared/data

.PHONY: quickstart test lint docs oracles signatures benchmark servers

quickstart: .venv/installed
	mkdir -p quickstart
	$(BIN)/python examples/sample_corpus.py quickstart/corpus.txt
	$(BIN)/shardmill train_vocab --input_file=quickstart/corpus.txt --vocab_size=2000 \
		--output_dir=quickstart/vocab --overwrite
	$(BIN)/shardmill prepare_pretraining --input_file=quickstart/corpus.txt \
		--tokenizer=quickstart/vocab --max_seq_length=128 --dev_fraction=0.1 \
		--output_dir=quickstart/data --overwrite
	$(BIN)/shardmill train --data_dir=quickstart/data --model_config=albert-tiny \
		--num_train_steps=200 --train_batch_size=16 --learning_rate=0.002 \
		--output_dir=quickstart/run --overwrite

# A third process uses the time in which the other two wait for servers and locks.
test: .venv/installed-dev
	$(BIN)/python -m pytest --numprocesses=3 --dist=loadfile --no-loadscope-reorder

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/hadolint Dockerfile

# An S3 server and Beam's portable runner for the tests, which skip without them. This needs Go.
servers: .venv/servers/bin/prism
	test -x .venv/servers/minio/bin/minio || micromamba create --quiet --yes \
		--prefix $(CURDIR)/.venv/servers/minio --channel conda-forge minio-server
	ln -sf ../minio/bin/minio .venv/servers/bin/minio

# The tests give Prism little work, so it is compiled without optimization, which is quicker.
.venv/servers/bin/prism: constraints.txt
	GOBIN=$(CURDIR)/$(@D) CGO_ENABLED=0 GOGC=400 go install -gcflags='all=-N -l -dwarf=false' \
		-ldflags=-s github.com/apache/beam/sdks/v2/go/cmd/prism@v$(BEAM)

# Asks the reference packages again for the answers that the tests keep.
oracles: .venv/installed-dev
	$(INSTALL) --editable '.[benchmark]'
	rm -rf tests/oracles/recorded
	SHARDMILL_RECORD_ORACLES=1 SHARDMILL_TEST_EVERYTHING=1 $(BIN)/python -m pytest \
		--numprocesses=2 --dist=loadfile $$(grep -rl '^from tests.recordings' tests --include='test_*.py')

# Lists the loops that are compiled at install time.
signatures: .venv/installed-dev
	$(BIN)/python -m tests.signatures > /dev/null
	$(BIN)/python -m tests.signatures > shardmill/signatures.txt

# Rewrites the reference tables that come from the configs and schemas.
docs: .venv/installed
	$(BIN)/python docs/generate.py

benchmark: .venv/installed-dev servers
	$(INSTALL) --editable '.[benchmark]'
	$(BIN)/python -m benchmarks.speed --data=$(DATA)
	$(BIN)/python -m benchmarks.pretraining --text=$(DATA)/corpus/en.txt
	$(BIN)/python -m benchmarks.dynamic --corpus=$(DATA)/corpus
	$(BIN)/python -m benchmarks.tokenizers --text=$(DATA)/corpus/en.txt
	$(BIN)/python -m benchmarks.profiling --data=$(DATA)
	$(BIN)/python -m benchmarks.languages --corpus=$(DATA)/corpus
	$(INSTALL) faust-cchardet python-magic warcio wikiextractor
	$(BIN)/python -m benchmarks.dumps --data=$(DATA)
	$(BIN)/python -m benchmarks.quality_rules --data=$(DATA)
	$(BIN)/python -m benchmarks.classification --mrpc=$(DATA)/glue/MRPC
	$(BIN)/python -m benchmarks.questions --data=$(DATA)
	$(BIN)/python -m benchmarks.checking --text=$(DATA)/corpus/en.txt
	$(BIN)/python -m benchmarks.growth
	$(BIN)/python -m benchmarks.large --text=$(DATA)/corpus/en.txt
	$(BIN)/python -m benchmarks.buckets --data=$(DATA)
	$(BIN)/python -m benchmarks.loader --text=$(DATA)/corpus/en.txt
	$(BIN)/python -m benchmarks.training --glue=$(DATA)/glue
	$(BIN)/python -m benchmarks.recipes --data=$(DATA)
	$(BIN)/python -m benchmarks.serving --sst2=$(DATA)/glue/SST-2

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable '.[train]'
	touch $@

.venv/installed-dev: .venv/installed tests/oracles.txt
	$(INSTALL) --editable '.[dev]'
	$(INSTALL) --no-deps --requirement tests/oracles.txt megatron-core
	touch $@
