// A SoapySDR module with the buffering of SoapyPlutoSDR, which Debian 12 does not package.
// It looks for no device, on USB or on the network. `uri=usb:N` is transmitter N of the air.
//
// The receiver holds four buffers and drops what does not fit. A read ends at a buffer's edge, and
// ignores the time-out. The transmitter queues four buffers of 4,096 samples, and a write waits for
// room. Neither reports a loss. At a gain of 80 dB, what it sends arrives at half its amplitude.
// `stall=N` holds up the transmitter's Nth buffer until the air has been silent for 8 ms.
#include <SoapySDR/Device.hpp>
#include <SoapySDR/Registry.hpp>
#include <algorithm>
#include <deque>

#include "air.h"

using SoapySDR::Kwargs, SoapySDR::Range, SoapySDR::RangeList, SoapySDR::Stream;

class Pluto : public SoapySDR::Device {
    static const int BUFFERS = 4, SENT_BUFFER = 4096;
    double rate = 0, tuned = 0, gain = 0, filter = 0.2e6;
    long stall;
    Sender *sender;
    bool sending = false;

    Hearer hearer{};
    double began = 0;
    long length = 0, next = 0;  // `next` is the first buffer that the converter has yet to fill.
    std::deque<long> filled;
    std::vector<float> held;
    size_t given = 0;

    std::vector<int16_t> pending;

    void fill() {
        for (; began + (next + 1) * length / rate <= air_now(); next++)
            if (filled.size() < BUFFERS) filled.push_back(next);
    }
    void refill() {
        fill();
        if (filled.empty()) {
            air_sleep_until(began + (next + 1) * length / rate);
            filled.push_back(next++);
        }
        held.resize(2 * length), given = 0;
        air_hear(&hearer, began + filled.front() * length / rate, held.data(), length);
        filled.pop_front();
    }
    void push() {
        if (pending.empty()) return;
        pending.resize(2 * SENT_BUFFER);
        auto ahead = [&] { return sender->written - (air_now() - sender->began_s) * rate; };
        if (--stall == 0) air_sleep_until(air_now() + ahead() / rate + 0.008);
        for (double behind; (behind = -ahead()) > 0;) air_write(sender, nullptr, behind + 100);
        air_sleep_until(air_now() + (ahead() - (BUFFERS - 1) * SENT_BUFFER) / rate);
        air_write(sender, pending.data(), SENT_BUFFER);
        pending.clear();
    }

public:
    Pluto(Kwargs args)
        : stall(atol(args["stall"].c_str())),
          sender(air_sender(args["uri"] == "usb:1")) {}
    std::string getHardwareKey() const override { return "Pluto stand-in"; }
    size_t getNumChannels(int) const override { return 1; }
    void setGain(int, size_t, double db) override { gain = long(db); }
    double getGain(int, size_t) const override { return gain; }
    Range getGainRange(int way, size_t) const override { return {0, way == SOAPY_SDR_TX ? 89. : 73.}; }
    void setSampleRate(int, size_t, double hz) override { rate = long(hz); }
    double getSampleRate(int, size_t) const override { return rate; }
    RangeList getSampleRateRange(int, size_t) const override { return {{25e6 / 384, 61.44e6}}; }
    void setFrequency(int, size_t, double hz, const Kwargs &) override { tuned = long(hz); }
    double getFrequency(int, size_t) const override { return tuned; }
    RangeList getFrequencyRange(int, size_t) const override { return {{70e6, 6e9}}; }
    void setBandwidth(int, size_t, double hz) override { filter = hz; }
    double getBandwidth(int, size_t) const override { return filter; }
    std::vector<double> listBandwidths(int, size_t) const override { return {0.2e6, 1e6, 2e6, 3e6}; }
    size_t getStreamMTU(Stream *) const override { return sending ? SENT_BUFFER : length; }

    Stream *setupStream(int way, const std::string &, const std::vector<size_t> &,
                        const Kwargs &args) override {
        if ((sending = way == SOAPY_SDR_TX)) {
            air_log("pluto sends at %.0f", rate);
            air_begin(sender, rate, tuned, gain - 86);
            sender->on = 2;  // No thread feeds its queue, so no receiver waits for one.
        } else {
            length = args.count("bufflen") ? std::stol(args.at("bufflen")) : exp2(ceil(log2(rate / 60)));
        }
        return reinterpret_cast<Stream *>(this);
    }
    void closeStream(Stream *) override {
        if (sending) air_stop(sender), air_log("pluto stops");
    }
    int activateStream(Stream *, int, long long, size_t) override {
        hearer.rate_hz = rate, hearer.tuned_hz = tuned, hearer.gain_db = gain;
        began = air_start(), next = given = 0, filled.clear(), held.clear();
        return 0;
    }
    int deactivateStream(Stream *, int, long long) override { return push(), 0; }

    int readStream(Stream *, void *const *buffers, size_t wanted, int &, long long &, long) override {
        if (given == held.size() / 2) refill();
        size_t count = std::min(wanted, held.size() / 2 - given);
        std::copy_n(&held[2 * given], 2 * count, static_cast<float *>(buffers[0]));
        given += count;
        return count;
    }
    int writeStream(Stream *, const void *const *buffers, size_t offered, int &flags, long long,
                    long) override {
        size_t count = std::min(offered, SENT_BUFFER - pending.size() / 2);
        auto values = static_cast<const float *>(buffers[0]);
        for (size_t i = 0; i < 2 * count; i++) pending.push_back(int(values[i] * 32767.9f));
        bool last = flags & SOAPY_SDR_END_BURST && count == offered;
        if (pending.size() == 2 * SENT_BUFFER || last) push();
        return count;
    }
};

static SoapySDR::Registry module(
    "plutosdr", [](const Kwargs &args) { return SoapySDR::KwargsList{args}; },
    [](const Kwargs &args) -> SoapySDR::Device * { return new Pluto(args); }, SOAPY_SDR_ABI_VERSION);
