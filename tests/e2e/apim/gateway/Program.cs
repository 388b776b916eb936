// A stand-in for API Management. Usage: gateway URL
// Each POST describes a call, a policy and the backend's reply, and is answered with what the caller would get.
using System;
using System.Collections.Generic;
using System.IO;
using System.Linq;
using System.Net;
using System.Text;
using System.Text.RegularExpressions;
using System.Threading;
using System.Xml.Linq;
using Newtonsoft.Json;

namespace Apim;

record Reply(int Status, Dictionary<string, string> Headers, string Body, string Failure);

record Call(
    string Service, string Tier, string Region, double Now, Dictionary<string, string> Fragments, Dictionary<string, string> NamedValues,
    Dictionary<string, string> Tokens, string Policy, string Api, string Method, string Path, string Query, string IP,
    Dictionary<string, string> Headers, string Body, string Subscription, string Product, string User, Reply Backend);

static class Program
{
    static void Main(string[] args)
    {
        var listener = new HttpListener { Prefixes = { args[0] } };
        listener.Start();
        Console.WriteLine("listening");
        while (true) new Thread(exchange => Serve((HttpListenerContext)exchange)).Start(listener.GetContext());
    }

    public static T Parse<T>(string json) =>
        JsonConvert.DeserializeObject<T>(json, new JsonSerializerSettings { DateParseHandling = DateParseHandling.None });

    static void Serve(HttpListenerContext exchange)
    {
        object outcome;
        try { outcome = Run(Parse<Call>(new StreamReader(exchange.Request.InputStream).ReadToEnd())); }
        catch (Exception error) { outcome = new { Invalid = error.ToString() }; }
        exchange.Response.Close(Encoding.UTF8.GetBytes(JsonConvert.SerializeObject(outcome)), true);
    }

    static object Run(Call call)
    {
        var policy = Load(call.Policy, call);
        Reference.Check(policy, call.Tier);
        foreach (var element in policy.Descendants()) // so that a branch that no test takes must compile too
            foreach (var text in element.Attributes().Select(a => a.Value).Append(element.HasElements ? "" : element.Value))
                Expressions.Compile(text);

        var context = Describe(call);
        var reply = Fill(new IResponse { StatusCode = call.Backend.Status }, call.Backend.Headers, call.Backend.Body);
        string forwarded = null;
        var pipeline = new Pipeline(context, call, () =>
        {
            forwarded = context.Request.Body == null ? "" : context.Request.Body.text ?? "(consumed)";
            return call.Backend.Failure == "" ? reply : throw new Pipeline.Failure(call.Backend.Failure, 500);
        });
        var response = pipeline.Run(policy);
        return new
        {
            Status = response.StatusCode, Headers = Flatten(response), Body = response.Body?.text, Buffered = reply.Body?.read, pipeline.Traces, context.RequestId,
            forwarded, ForwardedHeaders = Flatten(context.Request),
        };
    }

    static Dictionary<string, string> Flatten(Message message) =>
        message.headers.ToDictionary(header => header.Key.ToLowerInvariant(), header => string.Join(",", header.Value));

    static XElement Load(string xml, Call call)
    {
        var root = XElement.Parse(Regex.Replace(xml, "{{(.+?)}}", name => call.NamedValues[name.Groups[1].Value]));
        foreach (var include in root.Descendants("include-fragment").ToList())
            include.ReplaceWith(Load(call.Fragments[include.Attribute("fragment-id").Value], call));
        return root;
    }

    static Context Describe(Call call)
    {
        static Entity Optional(string id) => id == "" ? null : new(id);
        var request = new Request { Method = call.Method, IpAddress = call.IP, OriginalUrl = new("api.example.com", call.Path, call.Query) };
        return new()
        {
            Request = Fill(request, call.Headers, call.Body), Api = new(call.Api), Operation = new("get-item"), Deployment = new(call.Region),
            Subscription = call.Subscription == "" ? null : new(call.Subscription, DateTime.UtcNow.Date.AddDays(-10)),
            Product = Optional(call.Product), User = Optional(call.User),
        };
    }

    static T Fill<T>(T message, Dictionary<string, string> headers, string body) where T : Message
    {
        foreach (var (name, value) in headers ?? new()) message.headers[name] = [value];
        message.Body = body == "" ? null : new(body);
        return message;
    }
}
