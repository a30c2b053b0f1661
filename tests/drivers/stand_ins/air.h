// The air between the stand-in radios, which may be in different processes. It keeps real time.
//
// Transmitter n writes its samples, as its converter would play them, into the file
// $STAND_IN_AIR/n.air. A receiver mixes them down from that transmitter's oscillator to its own.
// It interpolates linearly, which is exact only if the transmitter's rate is a multiple of its own.
// $STAND_IN_AIR/log has a line for each change in a radio's hardware.
#ifndef AIR_H
#define AIR_H

#include <fcntl.h>
#include <math.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define AIR_TRANSMITTERS 2
#define AIR_RING (1 << 23)
#define AIR_NOISE_VALUES (1 << 16)
#define AIR_LEAKAGE 0.05f  // Of a transmitter's oscillator, for as long as its stream is open.
#define AIR_DC 0.03f       // Of a receiver, which also has an IQ image 26 dB down.

typedef struct {
    double rate_hz, tuned_hz, began_s, gain;
    volatile int64_t written;  // Samples since `began_s`.
    volatile int64_t on;
    volatile double stopped_s;
    int16_t ring[AIR_RING][2];
} Sender;

typedef struct {
    double rate_hz, tuned_hz, gain_db;
    uint64_t random;
} Hearer;

static inline double air_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec * 1e-9;
}

// Streams start on a whole millisecond, so that all radios' samples lie on one grid.
static inline double air_start(void) { return ceil(air_now() * 1000) / 1000; }

static inline void air_sleep_until(double time_s) {
    struct timespec until = {(time_t)time_s, (long)((time_s - floor(time_s)) * 1e9)};
    while (air_now() < time_s - 1e-6) clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
}

static inline double air_setting(const char *name, double otherwise) {
    return getenv(name) ? atof(getenv(name)) : otherwise;
}

static inline void air_log(const char *format, ...) {
    char path[4096];
    snprintf(path, sizeof path, "%s/log", getenv("STAND_IN_AIR"));
    FILE *file = fopen(path, "a");
    va_list values;
    va_start(values, format);
    vfprintf(file, format, values);
    va_end(values);
    fputc('\n', file);
    fclose(file);
}

static inline Sender *air_sender(int number) {
    static Sender *senders[AIR_TRANSMITTERS];
    if (!senders[number]) {
        char path[4096];
        snprintf(path, sizeof path, "%s/%d.air", getenv("STAND_IN_AIR"), number);
        int file = open(path, O_RDWR | O_CREAT, 0600);
        if (file < 0 || ftruncate(file, sizeof(Sender))) abort();
        void *map = mmap(NULL, sizeof(Sender), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
        senders[number] = (Sender *)map;
        close(file);
    }
    return senders[number];
}

static inline void air_begin(Sender *sender, double rate_hz, double tuned_hz, double gain_db) {
    sender->written = 0;
    sender->rate_hz = rate_hz, sender->tuned_hz = tuned_hz, sender->gain = pow(10, gain_db / 20);
    sender->began_s = air_start(), sender->stopped_s = INFINITY, sender->on = 1;
}

// Whatever is still queued is never sent.
static inline void air_stop(Sender *sender) { sender->stopped_s = air_now(), sender->on = 0; }

// Queues samples of 16 bits, or silence if there are none.
static inline void air_write(Sender *sender, const int16_t *samples, int64_t count) {
    int64_t first = sender->written;
    for (int64_t i = 0; i < count; i++) {
        int16_t *place = sender->ring[(first + i) % AIR_RING];
        place[0] = samples ? samples[2 * i] : 0, place[1] = samples ? samples[2 * i + 1] : 0;
    }
    __sync_synchronize();
    sender->written = first + count;
}

// Adds what one transmitter radiated from `time_s` on.
static inline void air_add(Sender *from, const Hearer *to, double time_s, float *out, int count) {
    if (!from->rate_hz || time_s > from->stopped_s) return;
    double step = from->rate_hz / to->rate_hz, first = (time_s - from->began_s) * from->rate_hz;
    if (fabs(first - round(first)) < 0.05) first = round(first);
    // A real transmitter's queue is fed by USB, whatever the load. A stand-in's thread may be late.
    for (int waits = 0; from->on == 1 && from->written < first + count * step && waits < 500; waits++)
        usleep(1000);
    int64_t written = from->written;
    double last = fmin(written - 1, (from->stopped_s - from->began_s) * from->rate_hz);
    double shift_hz = from->tuned_hz - to->tuned_hz + air_setting("STAND_IN_ERROR_HZ", 700);
    double angle = 2 * M_PI * fmod(shift_hz * time_s, 1), turn = 2 * M_PI * shift_hz / to->rate_hz;
    double re = from->gain * cos(angle), im = from->gain * sin(angle), c = cos(turn), s = sin(turn);
    for (int i = 0; i < count; i++) {
        double at = first + i * step, next = re * c - im * s;
        if (at >= 0 && at < (from->stopped_s - from->began_s) * from->rate_hz) {
            float x = AIR_LEAKAGE, y = 0;
            if (at < last && at > written - AIR_RING) {
                const int16_t *a = from->ring[(int64_t)at % AIR_RING];
                const int16_t *b = from->ring[((int64_t)at + 1) % AIR_RING];
                float part = at - (int64_t)at;
                x += (a[0] + part * (b[0] - a[0])) / 32768, y += (a[1] + part * (b[1] - a[1])) / 32768;
            }
            out[2 * i] += x * re - y * im, out[2 * i + 1] += x * im + y * re;
        }
        im = re * s + im * c, re = next;
    }
}

static inline uint64_t air_random(uint64_t *state) {
    *state ^= *state << 13, *state ^= *state >> 7;
    return *state ^= *state << 17;
}

// Fills `out` with I and Q from `time_s` on. At a gain of 20 dB, the noise is -30 dBFS in 1 MHz,
// and a steady tone at $STAND_IN_TONE_HZ, if that is set, is -20 dBFS.
static inline void air_hear(Hearer *hearer, double time_s, float *out, int count) {
    static float normal[AIR_NOISE_VALUES];
    if (!hearer->random) hearer->random = 88172645463325252u;
    if (!normal[AIR_NOISE_VALUES - 1])
        for (int i = 0; i < AIR_NOISE_VALUES; i += 2) {
            double radius = sqrt(-2 * log((i + 1.0) / AIR_NOISE_VALUES));
            normal[i] = radius * cos(i * 1.2), normal[i + 1] = radius * sin(i * 1.2);
        }
    float noise = sqrt(0.001 / 2 * hearer->rate_hz / 1e6);
    for (int i = 0; i < count; i++) {
        uint64_t bits = air_random(&hearer->random);
        out[2 * i] = noise * normal[bits % AIR_NOISE_VALUES];
        out[2 * i + 1] = noise * normal[(bits >> 32) % AIR_NOISE_VALUES];
    }
    double tone_hz = air_setting("STAND_IN_TONE_HZ", 0) - hearer->tuned_hz;
    if (fabs(tone_hz) < hearer->rate_hz / 2) {
        double angle = 2 * M_PI * fmod(tone_hz * time_s, 1), turn = 2 * M_PI * tone_hz / hearer->rate_hz;
        double re = 0.1 * cos(angle), im = 0.1 * sin(angle), c = cos(turn), s = sin(turn);
        for (int i = 0; i < count; i++) {
            double next = re * c - im * s;
            out[2 * i] += re, out[2 * i + 1] += im;
            im = re * s + im * c, re = next;
        }
    }
    for (int number = 0; number < AIR_TRANSMITTERS; number++)
        air_add(air_sender(number), hearer, time_s, out, count);
    float gain = pow(10, (hearer->gain_db - 20) / 20), uneven = air_setting("STAND_IN_IMAGE", 0.05);
    for (int i = 0; i < count; i++) {
        out[2 * i] = fmaxf(fminf(out[2 * i] * gain * (1 + uneven) + AIR_DC, 1), -1);
        out[2 * i + 1] = fmaxf(fminf(out[2 * i + 1] * gain * (1 - uneven), 1), -1);
    }
}

#endif
