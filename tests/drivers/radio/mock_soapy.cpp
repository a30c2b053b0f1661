// SoapySDR modules with no hardware behind them: a tone at an eighth of the sample rate, 20 dB over
// the noise, in short reads with time-outs between. `fault=` picks a way to misbehave.
// `mock` is a plain device, and `uhd` and `lime` have the flaws of the real modules of those names.
// The samples show the hardware's true state: the tone is at -40 dBFS plus the gain in force, and
// whatever a reading must not hold is clipped.
#include <SoapySDR/Device.hpp>
#include <SoapySDR/Logger.hpp>
#include <SoapySDR/Registry.hpp>
#include <algorithm>
#include <chrono>
#include <complex>
#include <cstdio>
#include <random>
#include <thread>

using Sample = std::complex<float>;
using SoapySDR::Kwargs, SoapySDR::Range, SoapySDR::RangeList, SoapySDR::Stream;
using Names = std::vector<std::string>;

static void wait(double seconds) {
    std::this_thread::sleep_for(std::chrono::duration<double>(seconds));
}

class Mock : public SoapySDR::Device {
protected:
    std::string fault, sentPath, antenna = "RX1";
    double rate = 0, carrier = 0, offset = 0, gain = 0, filter = 0;
    bool agc = true, active = false;
    long activations = 0, reads = 0, index = 0;
    size_t old = 0;  // Queued since before the stream was activated.
    std::mt19937 random;
    std::normal_distribution<float> normal;

    virtual void open(Kwargs) {}

    virtual int read(Sample *samples, size_t wanted, long timeoutUs) {
        if (!active || fault == "broken") return SOAPY_SDR_STREAM_ERROR;
        if (fault == "hung") wait(3600);
        if (fault == "silent") wait(timeoutUs / 1e6);
        if (fault == "silent" || ++reads % 5 == 0) return SOAPY_SDR_TIMEOUT;
        bool lossy = fault == "lossy";
        if (fault == "overflows" && reads % 3 == 0) return SOAPY_SDR_OVERFLOW;
        if (lossy && reads == 4) return SOAPY_SDR_CORRUPTION;
        if (lossy && reads == 9) return SOAPY_SDR_OVERFLOW;
        size_t count = std::min<size_t>(wanted, 1 + random() % 2000);
        return hear(samples, count, lossy && reads < 9);
    }

    int hear(Sample *samples, size_t count, bool unwanted = false) {
        float level = unwanted ? 2 : std::pow(10, (gain - 40) / 20);
        // A filter wider than the band and its offset lets noise fold in; a narrow one cuts the tone.
        float noise = level * std::sqrt(std::max(1.0, (filter - 5 * std::abs(offset)) / rate) / 200);
        float tone = filter && filter < rate / 4 ? level / 10 : level;
        for (size_t i = 0; i < count; i++)
            samples[i] = std::polar(tone, float(index++ % 8 * M_PI / 4)) +
                         noise * Sample{normal(random), normal(random)};
        wait(count / rate);
        return count;
    }

public:
    Mock(Kwargs args) : fault(args["fault"]), sentPath(args["sent"]) {}
    std::string getHardwareKey() const override { return "mock"; }
    size_t getNumChannels(int) const override { return 1; }
    Names getStreamFormats(int, size_t) const override { return {"CF32"}; }
    Names listAntennas(int, size_t) const override { return {"RX1", "RX2"}; }
    void setAntenna(int, size_t, const std::string &name) override { antenna = name; }
    std::string getAntenna(int, size_t) const override { return antenna; }
    bool hasGainMode(int, size_t) const override { return true; }
    void setGainMode(int, size_t, bool on) override { agc = on || fault == "agc"; }
    bool getGainMode(int, size_t) const override { return agc; }
    void setGain(int, size_t, double db) override { gain = fault == "gain" ? 0 : db; }
    double getGain(int, size_t) const override { return gain; }
    Range getGainRange(int, size_t) const override { return {0, 60}; }
    void setSampleRate(int, size_t, double hz) override { rate = fault == "rate" ? 2048000 : hz; }
    double getSampleRate(int, size_t) const override { return rate; }
    RangeList getSampleRateRange(int, size_t) const override { return {{1e3, 1e7}}; }
    void setFrequency(int, size_t, double hz, const Kwargs &args) override {
        carrier = hz, offset = args.count("OFFSET") ? std::stod(args.at("OFFSET")) : 0;
    }
    double getFrequency(int, size_t) const override { return carrier; }
    void setBandwidth(int, size_t, double hz) override { filter = fault == "filter" ? filter : hz; }
    double getBandwidth(int, size_t) const override { return filter; }

    Stream *setupStream(int, const std::string &, const std::vector<size_t> &,
                        const Kwargs &args) override {
        SoapySDR::log(SOAPY_SDR_INFO, "Using format CF32.");
        open(args);
        return reinterpret_cast<Stream *>(this);
    }
    int activateStream(Stream *, int, long long, size_t) override {
        if (active) return SOAPY_SDR_STREAM_ERROR;  // Left running, a real queue would go stale.
        active = true;
        reads = index = 0;
        random.seed(++activations);
        return 0;
    }
    int deactivateStream(Stream *, int, long long) override { return active = false; }

    int readStream(Stream *, void *const *buffers, size_t wanted, int &flags, long long &,
                   long timeoutUs) override {
        flags = 0;
        auto samples = static_cast<Sample *>(buffers[0]);
        if (!old) return read(samples, wanted, timeoutUs);
        size_t count = std::min(wanted, old);
        old -= count;
        return hear(samples, count, true);
    }

    int writeStream(Stream *, const void *const *buffers, size_t count, int &, long long,
                    long) override {
        if (index < 65536) {
            FILE *file = std::fopen(sentPath.c_str(), "ab");
            index += std::fwrite(buffers[0], sizeof(Sample), count, file);
            std::fclose(file);
        }
        wait(count / rate);
        return count;
    }
};

// Samples on their way when the stream stops stay queued. Streams can be set up only so often, as
// on an X310. The filter starts wide open.
class Uhd : public Mock {
    int streams = 0;

    void open(Kwargs) override {
        if (++streams > 90) throw std::runtime_error("IOError: Block ctrl");
    }
    int read(Sample *samples, size_t wanted, long timeoutUs) override {
        return active ? Mock::read(samples, wanted, timeoutUs) : SOAPY_SDR_TIMEOUT;
    }

public:
    Uhd(Kwargs args) : Mock(args) { filter = fault == "filter" ? 0.2e6 : 56e6; }
    RangeList getBandwidthRange(int, size_t) const override { return {{0.2e6, 56e6}}; }
    int deactivateStream(Stream *, int, long long) override {
        old = 20000;
        return active = false;
    }
};

// Calibrates itself after each new stream, which here is allowed only once.
class Lime : public Uhd {
    bool calibrated = false;

    void open(Kwargs) override {
        if (calibrated) throw std::runtime_error("calibrating again");
        calibrated = true;
    }

public:
    Lime(Kwargs args) : Uhd(args) { filter = 0; }
};

// A transmitter with a HackRF's ways: it sends only whole buffers, each when its time has come, and
// drops the rest when it is stopped. What it sends goes to the file `sent`, and how it was driven
// to `sent`.log. Its receiver hears that file, in noise at -30 dBFS.
class Air : public Mock {
    using Clock = std::chrono::steady_clock;
    static const size_t BUFFER = 8192;
    std::vector<Sample> queued;
    Clock::time_point began;
    long played = 0, heard = 0, writes = 0;
    bool sending = false;

    void note(const std::string &what) {
        FILE *file = std::fopen((sentPath + ".log").c_str(), "a");
        std::fprintf(file, "%s\n", what.c_str());
        std::fclose(file);
    }
    void play() {
        double due = std::chrono::duration<double>(Clock::now() - began).count() * rate;
        size_t count = std::min<size_t>(queued.size(), due - played) / BUFFER * BUFFER;
        FILE *file = std::fopen(sentPath.c_str(), "ab");
        played += std::fwrite(queued.data(), sizeof(Sample), count, file);
        std::fclose(file);
        queued.erase(queued.begin(), queued.begin() + count);
    }
    int read(Sample *samples, size_t wanted, long) override {
        size_t count = 0;
        FILE *file = std::fopen(sentPath.c_str(), "rb");
        if (file) {
            std::fseek(file, heard * sizeof(Sample), SEEK_SET);
            heard += count = std::fread(samples, sizeof(Sample), wanted, file);
            std::fclose(file);
        }
        // Silence in mid-transmission would cut a burst, so there the samples are waited for.
        if (!count && (file = std::fopen((sentPath + ".on").c_str(), "r"))) {
            std::fclose(file);
            wait(0.005);
            return SOAPY_SDR_TIMEOUT;
        }
        if (!count) std::fill_n(samples, count = wanted, Sample{});
        for (size_t i = 0; i < count; i++)
            samples[i] += std::sqrt(0.0005f) * Sample{normal(random), normal(random)};
        wait(count / rate);
        return count;
    }

public:
    using Mock::Mock;
    double getGain(int, size_t) const override { return gain + 2 * (fault == "loud"); }
    size_t getStreamMTU(Stream *) const override { return BUFFER; }
    Stream *setupStream(int direction, const std::string &, const std::vector<size_t> &,
                        const Kwargs &) override {
        sending = direction == SOAPY_SDR_TX;
        return reinterpret_cast<Stream *>(this);
    }
    int activateStream(Stream *stream, int, long long, size_t) override {
        if (sending) {
            note("on " + std::to_string(long(carrier)) + " " + std::to_string(long(gain)));
            std::fclose(std::fopen((sentPath + ".on").c_str(), "w"));
        }
        began = Clock::now(), played = 0;
        return Mock::activateStream(stream, 0, 0, 0);
    }
    int deactivateStream(Stream *, int, long long) override {
        if (sending) {
            play(), queued.clear(), note("off");
            std::remove((sentPath + ".on").c_str());
        }
        return active = false;
    }
    int writeStream(Stream *, const void *const *buffers, size_t count, int &, long long,
                    long timeoutUs) override {
        if (!active || fault == "broken") return SOAPY_SDR_STREAM_ERROR;
        if (fault == "silent") wait(timeoutUs / 1e6);
        if (fault == "silent" || ++writes % 5 == 0) return SOAPY_SDR_TIMEOUT;
        auto samples = static_cast<const Sample *>(buffers[0]);
        count = std::min<size_t>(count, 1 + random() % 6000);
        queued.insert(queued.end(), samples, samples + count);
        play();
        return count;
    }
    int readStreamStatus(Stream *, size_t &, int &, long long &, long) override {
        return fault == "underflows" && ++reads % 2 ? SOAPY_SDR_UNDERFLOW : SOAPY_SDR_TIMEOUT;
    }
};

template <class Module> SoapySDR::Registry named(const char *name) {
    return {name, [](const Kwargs &args) { return SoapySDR::KwargsList{args}; },
            [](const Kwargs &args) -> SoapySDR::Device * { return new Module(args); },
            SOAPY_SDR_ABI_VERSION};
}

static SoapySDR::Registry modules[] = {named<Mock>("mock"), named<Uhd>("uhd"),
                                       named<Lime>("lime"), named<Air>("air")};
