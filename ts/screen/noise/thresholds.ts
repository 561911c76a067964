export * from '../noise.js';
