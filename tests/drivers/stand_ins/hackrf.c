// Stands in for libhackrf, under SoapySDR's real HackRF module. No USB device is touched.
//
// Like the library, it keeps four transfers of 131,072 samples in flight. So a transmitter is asked
// for four at once when it starts, and for each later one three transfers before that is sent.
// At a gain of 20 dB, what it sends arrives at half its amplitude.
#include <pthread.h>

#include "air.h"

#define TRANSFERS 4
#define SAMPLES 131072
enum { SUCCESS = 0, INVALID = -2, STOPPED = -1003 };

typedef struct Device Device;
typedef struct {
    Device *device;
    uint8_t *buffer;
    int buffer_length, valid_length;
    void *rx_context, *tx_context;
} Transfer;
typedef int (*Callback)(Transfer *);

struct Device {
    double rate_hz, tuned_hz;
    int lna_db, vga_db, tx_db, amplifier;
    volatile int streaming;
    Callback callback;
    void *context;
    pthread_t thread;
    int8_t bytes[2 * SAMPLES];
    int16_t wide[2 * SAMPLES];
    float heard[2 * SAMPLES];
};

typedef struct {
    char **serial_numbers;
    int *board_ids, *indices, count;
    void **usb_devices;
    int usb_count;
} DeviceList;

static const uint32_t FILTERS_HZ[] = {1750000, 2500000, 3500000,  5000000,  5500000,  6000000,
                                      7000000, 8000000, 9000000,  10000000, 12000000, 14000000,
                                      15000000, 20000000, 24000000, 28000000};

static void call_back(Device *device) {
    Transfer transfer = {device, (uint8_t *)device->bytes, 2 * SAMPLES, 2 * SAMPLES,
                         device->context, device->context};
    device->callback(&transfer);
}

static void queue_transfer(Device *device) {
    call_back(device);
    for (int i = 0; i < 2 * SAMPLES; i++) device->wide[i] = device->bytes[i] * 256;
    air_write(air_sender(0), device->wide, SAMPLES);
}

static void *transmit(void *argument) {
    Device *device = argument;
    for (long sent = 1;; sent++) {
        air_sleep_until(air_sender(0)->began_s + sent * SAMPLES / device->rate_hz);
        if (!device->streaming) return NULL;
        queue_transfer(device);
    }
}

static void *receive(void *argument) {
    Device *device = argument;
    static Hearer hearer;
    hearer.rate_hz = device->rate_hz, hearer.tuned_hz = device->tuned_hz;
    hearer.gain_db = device->lna_db + device->vga_db + 14 * device->amplifier;
    air_log("hackrf receives at %.0f with %.0f dB", hearer.rate_hz, hearer.gain_db);
    double length_s = SAMPLES / device->rate_hz, began_s = air_start();
    for (long taken = 0; device->streaming; taken++) {
        air_sleep_until(began_s + (taken + 1) * length_s);
        air_hear(&hearer, began_s + taken * length_s, device->heard, SAMPLES);
        for (int i = 0; i < 2 * SAMPLES; i++) device->bytes[i] = lrintf(device->heard[i] * 127);
        call_back(device);
    }
    return NULL;
}

int hackrf_start_tx(Device *device, Callback callback, void *context) {
    device->callback = callback, device->context = context, device->streaming = 1;
    int gain_db = device->tx_db + 14 * device->amplifier;
    air_log("hackrf sends at %.0f", device->rate_hz);
    air_begin(air_sender(0), device->rate_hz, device->tuned_hz, gain_db - 26);
    for (int i = 0; i < TRANSFERS; i++) queue_transfer(device);
    return pthread_create(&device->thread, NULL, transmit, device);
}

int hackrf_start_rx(Device *device, Callback callback, void *context) {
    device->callback = callback, device->context = context, device->streaming = 1;
    return pthread_create(&device->thread, NULL, receive, device);
}

int hackrf_stop_rx(Device *device) {
    device->streaming = 0;
    return pthread_join(device->thread, NULL);
}

int hackrf_stop_tx(Device *device) {
    air_stop(air_sender(0));
    air_log("hackrf stops");
    return hackrf_stop_rx(device);
}

int hackrf_is_streaming(Device *device) { return device->streaming ? 1 : STOPPED; }

int hackrf_set_sample_rate(Device *device, double hz) { return device->rate_hz = hz, SUCCESS; }
int hackrf_set_freq(Device *device, uint64_t hz) { return device->tuned_hz = hz, SUCCESS; }
int hackrf_set_amp_enable(Device *device, uint8_t on) { return device->amplifier = on, SUCCESS; }
int hackrf_set_lna_gain(Device *device, uint32_t db) {
    return db > 40 ? INVALID : (device->lna_db = db / 8 * 8, SUCCESS);
}
int hackrf_set_vga_gain(Device *device, uint32_t db) {
    return db > 62 ? INVALID : (device->vga_db = db / 2 * 2, SUCCESS);
}
int hackrf_set_txvga_gain(Device *device, uint32_t db) {
    return db > 47 ? INVALID : (device->tx_db = db, SUCCESS);
}
int hackrf_set_antenna_enable(Device *device, uint8_t on) { return SUCCESS; }
int hackrf_set_baseband_filter_bandwidth(Device *device, uint32_t hz) { return SUCCESS; }

uint32_t hackrf_compute_baseband_filter_bw(uint32_t hz) {
    int step = 15;
    while (step && FILTERS_HZ[step] > hz) step--;
    return FILTERS_HZ[step];
}
uint32_t hackrf_compute_baseband_filter_bw_round_down_lt(uint32_t hz) {
    return hackrf_compute_baseband_filter_bw(hz - 1);
}

int hackrf_init(void) { return SUCCESS; }
int hackrf_exit(void) { return SUCCESS; }
DeviceList *hackrf_device_list(void) {
    static DeviceList list = {.count = 1};
    return &list;
}
void hackrf_device_list_free(DeviceList *list) {}
int hackrf_open_by_serial(const char *serial, Device **device) {
    return *device = calloc(1, sizeof(Device)), SUCCESS;
}
int hackrf_device_list_open(DeviceList *list, int index, Device **device) {
    return hackrf_open_by_serial("", device);
}
int hackrf_close(Device *device) {
    if (device->streaming) hackrf_stop_rx(device);
    free(device);
    return SUCCESS;
}
int hackrf_board_id_read(Device *device, uint8_t *id) { return *id = 2, SUCCESS; }
const char *hackrf_board_id_name(int id) { return "HackRF stand-in"; }
const char *hackrf_error_name(int error) { return "refused by the stand-in"; }
int hackrf_version_string_read(Device *device, char *text, uint8_t length) {
    return strcpy(text, "0"), SUCCESS;
}
int hackrf_board_partid_serialno_read(Device *device, uint32_t *numbers) {
    for (int i = 0; i < 6; i++) numbers[i] = i;
    return SUCCESS;
}
int hackrf_si5351c_read(Device *device, uint16_t place, uint16_t *value) {
    return *value = 0, SUCCESS;
}
