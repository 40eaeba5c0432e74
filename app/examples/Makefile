# Builds the examples against the installed uroce.

CPPFLAGS += $(shell pkg-config --cflags uroce)
CPPFLAGS += $(patsubst -I%,-isystem %,$(shell pkg-config --cflags libdpdk))
LDLIBS += $(shell pkg-config --libs uroce libdpdk)
CFLAGS ?= -O2 -Wall
CXXFLAGS ?= -O2 -Wall
override CXXFLAGS += -std=c++20

all: pingpong forwarder collector graph stream_receiver
