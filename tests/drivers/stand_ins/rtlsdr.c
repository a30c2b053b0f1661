// Stands in for librtlsdr and an R820T tuner, under SoapySDR's real RTL-SDR module.
// No USB device is touched. Samples come a whole transfer at a time, once the last has been taken.
#include <errno.h>

#include "air.h"

#define R820T 5

typedef void (*Callback)(unsigned char *, uint32_t, void *);
typedef struct {
    Hearer hearer;
    volatile int cancelled;
} Device;

static const int GAINS[] = {0,   9,   14,  27,  37,  77,  87,  125, 144, 157,
                            166, 197, 207, 229, 254, 280, 297, 328, 338, 364,
                            372, 386, 402, 421, 434, 439, 445, 480, 496};  // In tenths of a dB.
#define STEPS ((int)(sizeof GAINS / sizeof *GAINS))

int rtlsdr_read_async(Device *device, Callback callback, void *context, uint32_t transfers,
                      uint32_t bytes) {
    if (!bytes || bytes % 512) bytes = 262144;
    unsigned char *buffer = malloc(bytes);
    float *heard = malloc(bytes * sizeof(float));
    Hearer *hearer = &device->hearer;
    air_log("rtlsdr receives at %.0f with %.1f dB", hearer->rate_hz, hearer->gain_db);
    double length_s = bytes / 2 / hearer->rate_hz, began_s = air_start();
    for (long taken = 0; !device->cancelled; taken++) {
        air_sleep_until(began_s + (taken + 1) * length_s);
        air_hear(hearer, began_s + taken * length_s, heard, bytes / 2);
        for (uint32_t i = 0; i < bytes; i++) buffer[i] = lrintf(127.5f + heard[i] * 127.49f);
        callback(buffer, bytes, context);
    }
    free(buffer), free(heard);
    return 0;
}
int rtlsdr_reset_buffer(Device *device) { return device->cancelled = 0; }
int rtlsdr_cancel_async(Device *device) { return device->cancelled = 1, 0; }

int rtlsdr_set_sample_rate(Device *device, uint32_t hz) {
    if (hz <= 225000 || hz > 3200000 || (hz > 300000 && hz <= 900000)) return -EINVAL;
    device->hearer.rate_hz = hz;
    return 0;
}
uint32_t rtlsdr_get_sample_rate(Device *device) { return device->hearer.rate_hz; }
int rtlsdr_set_center_freq(Device *device, uint32_t hz) { return device->hearer.tuned_hz = hz, 0; }
uint32_t rtlsdr_get_center_freq(Device *device) { return device->hearer.tuned_hz; }

// The tuner climbs its steps until it has as much gain as was asked for.
int rtlsdr_set_tuner_gain(Device *device, int tenths) {
    int step = 0;
    while (step < STEPS - 1 && GAINS[step] < tenths) step++;
    return device->hearer.gain_db = GAINS[step] / 10.0, 0;
}
int rtlsdr_get_tuner_gain(Device *device) { return lrint(device->hearer.gain_db * 10); }
int rtlsdr_get_tuner_gains(Device *device, int *gains) {
    if (gains) memcpy(gains, GAINS, sizeof GAINS);
    return STEPS;
}
int rtlsdr_get_tuner_type(Device *device) { return air_setting("STAND_IN_TUNER", R820T); }

uint32_t rtlsdr_get_device_count(void) { return 1; }
const char *rtlsdr_get_device_name(uint32_t index) { return "RTL-SDR stand-in"; }
int rtlsdr_get_device_usb_strings(uint32_t index, char *maker, char *product, char *serial) {
    return strcpy(maker, "none"), strcpy(product, "stand-in"), strcpy(serial, "1"), 0;
}
int rtlsdr_get_index_by_serial(const char *serial) { return strcmp(serial, "1") ? -3 : 0; }
int rtlsdr_open(Device **device, uint32_t index) { return *device = calloc(1, sizeof(Device)), 0; }
int rtlsdr_close(Device *device) { return free(device), 0; }

int rtlsdr_get_freq_correction(Device *device) { return 0; }
int rtlsdr_set_freq_correction(Device *device, int ppm) { return 0; }
int rtlsdr_set_agc_mode(Device *device, int on) { return 0; }
int rtlsdr_set_bias_tee(Device *device, int on) { return 0; }
int rtlsdr_set_direct_sampling(Device *device, int on) { return 0; }
int rtlsdr_set_offset_tuning(Device *device, int on) { return 0; }
int rtlsdr_set_testmode(Device *device, int on) { return 0; }
int rtlsdr_set_tuner_bandwidth(Device *device, uint32_t hz) { return 0; }
int rtlsdr_set_tuner_gain_mode(Device *device, int manual) { return 0; }
int rtlsdr_set_tuner_if_gain(Device *device, int stage, int tenths) { return 0; }
